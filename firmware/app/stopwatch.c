#include "stopwatch.h"

#include <stdbool.h>

#include "board.h"
#include "board_counters.h"

static cost resumed_at;
static cost overhead;

static uint32_t less_overhead(uint32_t elapsed, uint32_t own) { return elapsed > own ? elapsed - own : 0; }

/* Every lap must cost the same, wherever it is called from. */
#if __has_attribute(noipa)
__attribute__((noipa))
#else
__attribute__((noinline))
#endif
void stopwatch_lap(cost *total) {
    const uint32_t cycles = board_cycles();
    const uint32_t instructions = board_instructions();
    total->cycles += less_overhead(cycles - resumed_at.cycles, overhead.cycles);
    total->instructions += less_overhead(instructions - resumed_at.instructions, overhead.instructions);
    __asm volatile("" ::: "memory");
    resumed_at.instructions = board_instructions();
    resumed_at.cycles = board_cycles();
}

void stopwatch_prepare(void) {
    board_start_counters();
    overhead = (cost){0, 0};
    /* The first turns fill the instruction cache and the branch predictor. */
    cost discarded = {0, 0};
    cost empty;
    for (int turn = 0; turn < 3; turn++) {
        empty = (cost){0, 0};
        stopwatch_lap(&discarded);
        stopwatch_lap(&empty);
    }
    overhead = empty;
}

static cost time_loop(bool divides) {
    cost discarded = {0, 0};
    cost loop = {0, 0};
    uint32_t turns = STOPWATCH_TEST_TURNS;
    uint32_t quotient;
    stopwatch_prepare();
    stopwatch_lap(&discarded);
    if (divides) {
        /* Dividers stop early when they can; this quotient has 31 bits to find. */
        __asm volatile(".balign 8\n1: udiv %1, %2, %3\nsubs %0, #1\nbne 1b"
                       : "+l"(turns), "=&l"(quotient)
                       : "l"(~0u), "l"(3u)
                       : "cc");
    } else {
        __asm volatile(".balign 8\n1: subs %0, #1\nbne 1b" : "+l"(turns) : : "cc");
    }
    stopwatch_lap(&loop);
    return loop;
}

cost stopwatch_test(void) { return time_loop(false); }

cost stopwatch_test_division(void) { return time_loop(true); }
