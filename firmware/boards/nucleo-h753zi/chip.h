/* Shared by this board's files. */
#ifndef OSSICLE_CHIP_H
#define OSSICLE_CHIP_H

#include <stdbool.h>

#include "board.h"
/* The H753's own header adds only the crypto unit to this one. */
#include "stm32h743xx.h"

#define EXTERNAL_HZ 8000000u
#define INTERNAL_HZ 64000000u

static inline uint32_t silicon_revision(void) { return DBGMCU->IDCODE >> DBGMCU_IDCODE_REV_ID_Pos; }

static inline bool is_before_revision_v(void) { return silicon_revision() < 0x2000; }

/* A peripheral wakes two bus cycles after its clock is enabled. Reading back waits that long. */
static inline void enable_clock(volatile uint32_t *enables, uint32_t mask) {
    *enables |= mask;
    (void)*enables;
}

static inline void set_field(volatile uint32_t *word, uint32_t mask, uint32_t value) {
    *word = (*word & ~mask) | value;
}

static inline void set_region(uint32_t number, uint32_t start, uint32_t size_bits, uint32_t attributes) {
    MPU->RNR = number;
    MPU->RBAR = start;
    MPU->RASR = attributes | (size_bits - 1) << MPU_RASR_SIZE_Pos | MPU_RASR_ENABLE_Msk;
}

board_clock clock_init(void);
void serial_init(uint32_t bus_hz);

#endif
