/* The C twin of frontends/guard.py: whatever a network asks for, the output stays near the inputs' level.
 * The including file supplies the limits and `guard_memory`. */
#ifndef OSSICLE_GUARD_H
#define OSSICLE_GUARD_H

#include "ossicle_extent.h"

#if GUARD_SPAN > 1
/* Of the last few hops together. The first hop stands for those before it. */
static ossicle_extent spanned(ossicle_extent *hops, const ossicle_extent *newest, unsigned has_heard) {
    ossicle_extent all = *newest;
    float offsets = 0, squares = 0;
    for (int age = GUARD_SPAN - 1; age >= 0; age--) {
        const ossicle_extent hop = hops[age] = age && has_heard ? hops[age - 1] : *newest;
        const float offset = ((float)hop.sum - (float)newest->sum) * (1.0f / HOP);
        all.lowest = SMALLER(all.lowest, hop.lowest);
        all.highest = LARGER(all.highest, hop.highest);
        offsets += offset * (1.0f / GUARD_SPAN);
        squares += (hop.variance + offset * offset) * (1.0f / GUARD_SPAN);
    }
    all.variance = squares - offsets * offsets;
    return all;
}

static float spanned_power(guard_memory *guard, float newest) {
    float total = 0;
    for (int age = GUARD_SPAN - 1; age >= 0; age--) {
        total += guard->made[age] = age ? guard->made[age - 1] : newest;
    }
    return total * (1.0f / GUARD_SPAN);
}
#else
#define spanned_power(guard, newest) (newest)
#endif

/* Call once a hop. Half a hop's range stands for its peak, since an offset cannot raise that. */
static void guard_hear(guard_memory *guard, const ossicle_extent *body, const ossicle_extent *mic) {
#if GUARD_SPAN > 1
    const ossicle_extent spans[] = {spanned(guard->heard[0], body, guard->has_heard),
                                    spanned(guard->heard[1], mic, guard->has_heard)};
    body = &spans[0], mic = &spans[1];
    guard->has_heard = 1;
#endif
    const float body_range = SENSOR_GAIN * (float)(body->highest - body->lowest);
    const float mic_range = (float)(mic->highest - mic->lowest);
    guard->newest = (guard->newest + 1) % GUARD_HOPS;
    guard->recent[guard->newest].peak = 0.5f * LARGER(body_range, mic_range);
    guard->recent[guard->newest].power = LARGER(SENSOR_GAIN * SENSOR_GAIN * body->variance, mic->variance);
}

/* Turns a hop down as far as it must, at once, and back up over a hop. Gives a check on its own state. */
static float guard_output(guard_memory *guard, int16_t *out) {
    /* None of these is negative, so their bits order as they do. */
    uint32_t peak = 0, loudest = 0, quietest = UINT32_MAX;
    float total = 0;
    for (int hop = 0; hop < GUARD_HOPS; hop++) {
        const uint32_t power = (uint32_t)bits_of(guard->recent[hop].power);
        peak = LARGER(peak, (uint32_t)bits_of(guard->recent[hop].peak));
        loudest = LARGER(loudest, power);
        quietest = SMALLER(quietest, power);
        total += guard->recent[hop].power;
    }
    const float standing_out =
        from_bits((int32_t)loudest) - GUARD_FLOOR_SPREAD * from_bits((int32_t)quietest);
    const float most_power = GUARD_POWER_RATIO * LARGER(total * (1.0f / GUARD_HOPS), standing_out);
    const float most_peak = GUARD_PEAK_RATIO * from_bits((int32_t)peak);

    ossicle_extent made;
    measure(out, out, &made);
    const float mean = (float)made.sum * (1.0f / HOP);
    const float made_power = spanned_power(guard, made.variance + mean * mean);
    const float made_peak = (float)LARGER(made.highest, -made.lowest);
    float gain =
        made_power > most_power ? inverse_root(made_power) * most_power * inverse_root(most_power) : 1;
    gain = gain * made_peak > most_peak ? most_peak / made_peak : gain;

    const float first = SMALLER(1 - guard->cut, gain), step = (gain - first) * (1.0f / HOP);
    const float check = total + most_peak + made_power + guard->cut;
    if (first < 1 && is_finite(check)) {
        for (int index = 0; index < HOP; index++) {
            out[index] = (int16_t)((float)out[index] * (first + step * (float)(index + 1)));
        }
    }
    guard->cut = 1 - gain;
    return check;
}

#endif
