/* The parts of a front end's state that are the same for every model. */
#ifndef OSSICLE_SIGNAL_TYPES_H
#define OSSICLE_SIGNAL_TYPES_H

typedef struct {
    float real, imag;
} ossicle_complex;

/* Running averages of a frame's power and of its square. */
typedef struct {
    float squares, powers;
} ossicle_level;

#endif
