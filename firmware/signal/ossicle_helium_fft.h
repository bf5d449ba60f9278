/* ossicle_fft.h's passes for Helium. A vector holds two complex values as they lie in memory, and a step of
 * eight points goes through memory halfway, since there are only eight registers. */
#ifndef OSSICLE_HELIUM_FFT_H
#define OSSICLE_HELIUM_FFT_H

#include "ossicle_lanes.h"

typedef float32x4_t couple;

/* The two values lie `across` places from one another. */
OSSICLE_INLINE uint32x4_t couple_places(unsigned across) {
    return (uint32x4_t){0, 1, 2 * across, 2 * across + 1};
}

OSSICLE_INLINE couple read_couple(const phasor *x, int across) {
    return across == 1 ? vldrwq_f32(&x->real)
                       : vldrwq_gather_shifted_offset_f32(&x->real, couple_places(across));
}

/* The barrier keeps the compiler from starting more work than its registers hold. */
OSSICLE_INLINE void write_couple(phasor *x, int across, couple value) {
    if (across == 1)
        vstrwq_f32(&x->real, value);
    else
        vstrwq_scatter_shifted_offset_f32(&x->real, couple_places(across), value);
    OSSICLE_BARRIER();
}

/* Where a step's points are. `angles` index `sines` for the twiddles of bin 1, if the step has any. */
typedef struct {
    phasor *first;
    int apart, across, has_twiddles;
    uint32x4_t angles;
} fft_step;

OSSICLE_INLINE couple point_of(fft_step step, int point) {
    return read_couple(step.first + point * step.apart, step.across);
}

OSSICLE_INLINE void set_point(fft_step step, int point, couple value) {
    write_couple(step.first + point * step.apart, step.across, value);
}

OSSICLE_INLINE void set_bin(fft_step step, int bin, couple value) {
    if (bin && step.has_twiddles) {
        const uint32x4_t cosines_first = {FFT_SIZE / 4, 0, FFT_SIZE / 4, 0};
        uint32x4_t places = cosines_first;
        __asm__ volatile("vmla.u32 %q0, %q1, %2" : "+w"(places) : "w"(step.angles), "r"(bin));
        const couple by = vldrwq_gather_shifted_offset_f32(sines, places);
        value = vcmlaq_rot270_f32(vcmulq_f32(by, value), by, value);
    }
    set_point(step, bin, value);
}

/* Four points to the bins from `bin`, in strides of `stride`. */
OSSICLE_INLINE void four_couples(fft_step step, couple even, couple near, couple b, couple d, int bin,
                                 int stride) {
    const couple odd = b + d, far = b - d;
    set_bin(step, bin, even + odd);
    set_bin(step, bin + 2 * stride, even - odd);
    set_bin(step, bin + stride, vcaddq_rot270_f32(near, far));
    set_bin(step, bin + 3 * stride, vcaddq_rot90_f32(near, far));
}

/* The sum of two opposite points. Their difference waits at the odd point `spare`. */
OSSICLE_INLINE couple fold_points(fft_step step, int point, int spare) {
    const couple early = point_of(step, point), late = point_of(step, point + 4);
    set_point(step, spare, early - late);
    return early + late;
}

OSSICLE_INLINE void eight_couples(fft_step step) {
    const couple b = fold_points(step, 1, 1), d = fold_points(step, 3, 3);
    const couple a = fold_points(step, 0, 5), c = fold_points(step, 2, 7);
    four_couples(step, a + c, a - c, b, d, 0, 2);
    const couple one = point_of(step, 1), three = point_of(step, 3);
    const couple first = vmulq_n_f32(vcaddq_rot270_f32(one, one), ROOT_HALF);
    const couple third = vmulq_n_f32(vcaddq_rot90_f32(three, three), -ROOT_HALF);
    const couple zero = point_of(step, 5), two = point_of(step, 7);
    four_couples(step, vcaddq_rot270_f32(zero, two), vcaddq_rot90_f32(zero, two), first, third, 1, 2);
}

static OSSICLE_NOINLINE void split_in_eight(phasor *values, const phasor *end, int apart) {
    const unsigned step = FFT_SIZE / 8 / (unsigned)apart;
    for (; values != end; values += 7 * apart) {
        uint32x4_t angles = {0, 0, step, step};
        for (const phasor *stop = values + apart; values != stop; values += 2) {
            eight_couples((fft_step){values, apart, 1, 1, angles});
            angles = vaddq_n_u32(angles, 2 * step);
        }
    }
}

OSSICLE_INLINE void finish_blocks(phasor *values, const phasor *end, int length) {
    for (; values != end; values += 2 * length) {
        const fft_step step = {values, 1, length, 0, {0}};
        if (length == 8) {
            eight_couples(step);
            continue;
        }
        const couple a = point_of(step, 0), c = point_of(step, length / 2);
        if (length == 4) {
            four_couples(step, a + c, a - c, point_of(step, 1), point_of(step, 3), 0, 1);
        } else {
            set_point(step, 0, a + c);
            set_point(step, 1, a - c);
        }
    }
}

#endif
