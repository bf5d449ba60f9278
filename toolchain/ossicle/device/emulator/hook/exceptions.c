/* The NVIC's choice of exception, and the core's entry and return, which Unicorn lacks. */
#include "hook.h"

#define THREAD_PRIORITY 256
#define HARD_FAULT 3

#define THUMB (1u << 24)
#define PADDED (1u << 9)
#define EXCEPTION_NUMBER 0x1FFu
#define INSIDE_IT 0x0600FC00u
#define RETURN_TO_HANDLER 0xFFFFFFE1u
#define RETURN_TO_THREAD (1u << 3)
#define RETURN_WITHOUT_FLOATS (1u << 4)

/* A frame is R0-R3, R12, LR, PC and xPSR, and then perhaps S0-S15, FPSCR and a spare word. */
enum {
    FRAME_PC = 6,
    FRAME_STATUS,
    PLAIN_WORDS,
    FRAME_FPSCR = PLAIN_WORDS + 16,
    FLOAT_WORDS = FRAME_FPSCR + 2
};
enum { PLAIN_CYCLES = 12, FLOAT_CYCLES = PLAIN_CYCLES + 17 };

static int register_at(unsigned place) {
    return place < 4             ? UC_ARM_REG_R0 + (int)place
           : place == 4          ? UC_ARM_REG_R12
           : place == 5          ? UC_ARM_REG_LR
           : place < PLAIN_WORDS ? UC_ARM_REG_XPSR
           : place < FRAME_FPSCR ? UC_ARM_REG_S0 + (int)(place - PLAIN_WORDS)
                                 : UC_ARM_REG_FPSCR;
}

uint32_t read_cpu(const machine *self, int name) {
    uint32_t content = 0;
    uc_reg_read(self->engine, name, &content);
    return content;
}

static void write_cpu(const machine *self, int name, uint32_t content) {
    uc_reg_write(self->engine, name, &content);
}

static int group_of(const shared *board, int priority) { return priority & ~(int)board->subpriority_bits; }

/* The most urgent one that is pending and outranks every active one, or 0. */
static uint32_t most_urgent(shared *board) {
    uint32_t best = 0;
    int best_priority = THREAD_PRIORITY, running = THREAD_PRIORITY;
    for (uint32_t number = 1; number < board->exception_count; number++) {
        exception *one = &board->exceptions[number];
        one->pending |= one->asserted && !one->active;
        if (one->active && one->priority < running) {
            running = one->priority;
        }
        if (one->pending && one->enabled && one->priority < best_priority) {
            best = number;
            best_priority = one->priority;
        }
    }
    return group_of(board, best_priority) < group_of(board, running) ? best : 0;
}

uint32_t due_exception(machine *self, bool despite_primask) {
    shared *board = self->shared;
    const uint32_t number = most_urgent(board);
    if (!number) {
        return 0;
    }
    board->next_look = 0; /* Any instruction may lift a mask. */
    const int floor = (int)read_cpu(self, UC_ARM_REG_BASEPRI) & PRIORITY_BITS;
    const int priority = board->exceptions[number].priority;
    const bool masked = (floor && group_of(board, priority) >= group_of(board, floor)) ||
                        (!despite_primask && read_cpu(self, UC_ARM_REG_PRIMASK)) ||
                        read_cpu(self, UC_ARM_REG_FAULTMASK);
    return (masked && priority >= 0) || read_cpu(self, UC_ARM_REG_XPSR) & INSIDE_IT ? 0 : number;
}

static void change_context(machine *self, bool floats_moved) {
    write_cpu(self, UC_ARM_REG_FPSCR, self->shared->default_fpscr);
    self->shared->cycles += floats_moved ? FLOAT_CYCLES : PLAIN_CYCLES;
    self->shared->next_look = 0;
    self->usart.fruitless_polls = 0;
    self->current = NULL;
}

/* Floats are stacked at once. Only the timing could tell that from the core's lazy way. */
bool enter_exception(machine *self, uint32_t number) {
    shared *board = self->shared;
    const bool floats = self->floats_in_use && board->stacks_floats;
    const uint32_t words = floats ? FLOAT_WORDS : PLAIN_WORDS, before = read_cpu(self, UC_ARM_REG_SP);
    const uint32_t stack = (before - 4 * words) & ~7u, status = read_cpu(self, UC_ARM_REG_XPSR);
    uint32_t *frame = memory_at(self, stack, 4 * words);
    if (frame) {
        for (unsigned place = 0; place < words; place++) {
            frame[place] = read_cpu(self, register_at(place));
        }
        frame[FRAME_PC] = board->resume_at & ~1u;
        frame[FRAME_STATUS] = status | (before & 4 ? PADDED : 0);
    } else if (number != HARD_FAULT) {
        return false;
    }
    write_cpu(self, UC_ARM_REG_XPSR, THUMB | number);
    write_cpu(self, UC_ARM_REG_SP, stack);
    write_cpu(self, UC_ARM_REG_LR,
              RETURN_TO_HANDLER | (board->active_exception ? 0 : RETURN_TO_THREAD) |
                  (floats ? 0 : RETURN_WITHOUT_FLOATS));
    change_context(self, floats);
    self->floats_in_use = false;
    board->exceptions[number].pending = false;
    board->exceptions[number].active = true;
    board->active_exception = number;
    const uint32_t *vector = memory_at(self, board->vector_table + 4 * number, 4);
    board->resume_at = vector ? *vector : 0;
    return frame;
}

bool return_from_exception(machine *self, uint32_t code) {
    shared *board = self->shared;
    const bool floats = !(code & RETURN_WITHOUT_FLOATS);
    const uint32_t words = floats ? FLOAT_WORDS : PLAIN_WORDS, stack = read_cpu(self, UC_ARM_REG_SP);
    const uint32_t *frame = memory_at(self, stack, 4 * words);
    if (!board->active_exception || !frame ||
        ((code | 1) & ~(RETURN_TO_THREAD | RETURN_WITHOUT_FLOATS)) != RETURN_TO_HANDLER) {
        return false;
    }
    const uint32_t status = frame[FRAME_STATUS], resumed = status & EXCEPTION_NUMBER;
    if (resumed >= board->exception_count || !resumed != !!(code & RETURN_TO_THREAD)) {
        return false;
    }
    change_context(self, floats);
    for (unsigned place = 0; place < words && place <= FRAME_FPSCR; place++) {
        if (place != FRAME_PC) {
            write_cpu(self, register_at(place), frame[place]);
        }
    }
    write_cpu(self, UC_ARM_REG_XPSR_NZCVQG, status); /* A plain write of xPSR leaves out the GE flags. */
    write_cpu(self, UC_ARM_REG_SP, stack + 4 * words + (status & PADDED ? 4 : 0));
    self->floats_in_use = floats;
    board->exceptions[board->active_exception].active = false;
    board->active_exception = resumed;
    board->resume_at = frame[FRAME_PC] | !!(status & THUMB);
    return true;
}
