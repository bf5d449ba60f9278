/* How emulated time passes: events while the core runs, leaps while it waits, and pauses for the host. */
#include "hook.h"

#define SERVICE_CYCLES 200000u

static uint64_t earlier(uint64_t one, uint64_t other) { return one < other ? one : other; }

static bool stopping(const machine *self) { return __atomic_load_n(&self->shared->stop, __ATOMIC_RELAXED); }

static uint64_t next_pause(const machine *self) {
    return self->usart.hosts_turn && !self->shared->runs_free ? self->usart.hosts_turn : NEVER;
}

static void serve_events(machine *self) {
    shared *board = self->shared;
    if (board->cycles >= self->next_service) {
        self->next_service = board->cycles + SERVICE_CYCLES;
        usart_service(self);
    }
    for (;;) {
        if (__atomic_exchange_n(&board->summoned, 0, __ATOMIC_ACQUIRE) ||
            board->cycles >= board->next_event) {
            board->catch_up();
        }
        if (board->cycles < next_pause(self) || stopping(self)) {
            break;
        }
        usart_await_host(self, true);
    }
    board->next_look = earlier(earlier(self->next_service, board->next_event), next_pause(self));
    if (board->serial_exception) {
        board->next_look = earlier(board->next_look, usart_update_interrupt(self));
    }
}

void leap(machine *self) {
    shared *board = self->shared;
    uint64_t event = usart_next_event(self);
    if (event == NEVER) {
        usart_await_host(self, earlier(board->next_event, next_pause(self)) == NEVER);
        if (usart_next_event(self) != NEVER) {
            return;
        }
    }
    event = earlier(event, earlier(board->next_event, next_pause(self)));
    if (event != NEVER && event > board->cycles) {
        self->next_service += event - board->cycles;
        board->cycles = event;
    }
    board->next_look = 0;
}

uint32_t look_around(machine *self) {
    serve_events(self);
    while (self->shared->core_stalled && !stopping(self)) {
        leap(self);
        serve_events(self);
    }
    return due_exception(self, false);
}

void await_exception(machine *self, bool asleep) {
    shared *board = self->shared;
    usart_rest(self);
    for (serve_events(self); !stopping(self) && !due_exception(self, asleep); serve_events(self)) {
        const uint64_t before = board->cycles;
        leap(self);
        if (asleep) {
            board->cycles_asleep += board->cycles - before;
            board->counter_offset -= board->counter_running ? (uint32_t)(board->cycles - before) : 0;
        }
    }
}
