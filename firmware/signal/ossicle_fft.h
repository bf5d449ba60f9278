/* A complex FFT in place, of FFT_SIZE points or half as many: passes of any odd radices and of radix 8,
 * then one of radix 2, 4 or 8 that needs no twiddles. It leaves the bins with their digits reversed. The
 * including file supplies `sines`.
 *
 * CMSIS-DSP's would need its own tables, and leaves another order when it is built for Helium. */
#ifndef OSSICLE_FFT_H
#define OSSICLE_FFT_H

#include "ossicle_lanes.h"

#define ROOT_HALF 0.70710678f
#define EACH_OF_EIGHT(index) _Pragma("GCC unroll 8") for (int index = 0; index < 8; index++)

/* So many steps round a circle of FFT_SIZE, up to seven eighths of it, or all with odd radices. */
OSSICLE_INLINE phasor turn(int steps) { return (phasor){sines[steps + FFT_SIZE / 4], sines[steps]}; }

/* A fused multiply-add holds up the M7's other floating-point work, and is no quicker on an M4. */
OSSICLE_INLINE float unfused(float product) {
#if defined(__ARM_FP) && !defined(__aarch64__)
    __asm__("" : "+t"(product));
#endif
    return product;
}

OSSICLE_INLINE phasor turned_back(phasor z, phasor by) {
    return (phasor){unfused(z.real * by.real) + unfused(z.imag * by.imag),
                    unfused(z.imag * by.real) - unfused(z.real * by.imag)};
}

#if LANES > 1
#include "ossicle_helium_fft.h"
#else

/* Four points to their four bins, which go `apart` places from one another. */
OSSICLE_INLINE void four_points(phasor a, phasor b, phasor c, phasor d, phasor *bins, int apart) {
    const phasor even = plus(a, c), odd = plus(b, d), near = minus(a, c), far = minus(b, d);
    bins[0] = plus(even, odd);
    bins[apart] = (phasor){near.real + far.imag, near.imag - far.real};
    bins[2 * apart] = minus(even, odd);
    bins[3 * apart] = (phasor){near.real - far.imag, near.imag + far.real};
}

OSSICLE_INLINE void eight_points(const phasor *x, int apart, phasor *bins) {
    phasor sum[4], gap[4];
    EACH_OF(4) {
        sum[lane] = plus(x[lane * apart], x[(lane + 4) * apart]);
        gap[lane] = minus(x[lane * apart], x[(lane + 4) * apart]);
    }
    const phasor first = {unfused((gap[1].real + gap[1].imag) * ROOT_HALF),
                          unfused((gap[1].imag - gap[1].real) * ROOT_HALF)};
    const phasor third = {unfused((gap[3].imag - gap[3].real) * ROOT_HALF),
                          unfused((gap[3].real + gap[3].imag) * -ROOT_HALF)};
    four_points(sum[0], sum[1], sum[2], sum[3], bins, 2);
    four_points(gap[0], first, (phasor){gap[2].imag, -gap[2].real}, third, bins + 1, 2);
}

/* The first step of each block of 8 * `apart` values, which needs no twiddles. */
static OSSICLE_NOINLINE void start_blocks(phasor *values, const phasor *end, int apart) {
    for (; values != end; values += 8 * apart) {
        phasor bins[8];
        eight_points(values, apart, bins);
        EACH_OF_EIGHT(bin) { values[bin * apart] = bins[bin]; }
    }
}

/* Splits each such block into eight. */
static OSSICLE_NOINLINE void split_in_eight(phasor *values, const phasor *end, int apart) {
    const int step = FFT_SIZE / 8 / apart;
    /* Where a last pass needs that function anyway, the twiddles that are one can be skipped for nothing. */
    const int skipped = __builtin_ctz(FFT_SIZE) % 3 != 2;
    if (skipped)
        start_blocks(values, end, apart);
    for (; values != end; values += 7 * apart) {
        values += skipped;
        for (int angle = skipped * step; angle != FFT_SIZE / 8; angle += step, values++) {
            phasor bins[8];
            eight_points(values, apart, bins);
            EACH_OF_EIGHT(bin) {
                values[bin * apart] = bin ? turned_back(bins[bin], turn(bin * angle)) : bins[0];
            }
        }
    }
}

/* The last pass. `length` is a constant, so only one way is kept. */
OSSICLE_INLINE void finish_blocks(phasor *values, const phasor *end, int length) {
    if (length == 8) {
        start_blocks(values, end, 1);
        return;
    }
    for (phasor *x = values; x != end; x += length) {
        const phasor a = x[0], b = x[1];
        if (length == 4)
            four_points(a, b, x[2], x[3], x, 1);
        else
            x[0] = plus(a, b), x[1] = minus(a, b);
    }
}

#endif

#if FFT_SIZE & (FFT_SIZE - 1)
/* Splits the values into blocks whose length is a power of two. */
static OSSICLE_NOINLINE void split_by_odd_radices(phasor *values, int count) {
    for (int length = count, radix = 3; radix <= 7;) {
        if (length % radix) {
            radix += 2;
            continue;
        }
        const int step = FFT_SIZE / length, apart = length / radix;
        for (int first = 0; first < count / radix; first++) {
            phasor *x = values + first / apart * length + first % apart, points[7];
            for (int point = 0; point < radix; point++)
                points[point] = x[point * apart];
            for (int bin = 0; bin < radix; bin++) {
                phasor sum = points[0];
                for (int point = 1; point < radix; point++)
                    sum = plus(sum, turned_back(points[point], turn(bin * point * step * apart % FFT_SIZE)));
                x[bin * apart] = turned_back(sum, turn(bin * (first % apart) * step));
            }
        }
        length = apart;
    }
}
#endif

OSSICLE_INLINE void transform(phasor *values, int count) {
    const phasor *const end = values + count;
    const int last = 2 << (__builtin_ctz(count) - 1) % 3;
#if FFT_SIZE & (FFT_SIZE - 1)
    split_by_odd_radices(values, count);
#endif
    for (int apart = (count & -count) / 8; apart >= last; apart /= 8)
        split_in_eight(values, end, apart);
    finish_blocks(values, end, last);
}

static OSSICLE_NOINLINE void transform_half(phasor *values) { transform(values, FFT_SIZE / 2); }

#endif
