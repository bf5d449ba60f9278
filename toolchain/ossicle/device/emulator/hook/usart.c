/* The serial port's data path, with the flags of an STM32's USART. Bytes cross the wire at the baud rate in
 * emulated time, so a firmware that looks away for too long loses them as it would on the board. */
#include <errno.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "hook.h"

#define OVERRUN (1u << 3)
#define DATA_READY (1u << 5)
#define ALL_SENT (1u << 6)
#define ROOM_TO_SEND (1u << 7)
#define TRANSMITTER_ACKNOWLEDGED (1u << 21)
#define RECEIVER_ACKNOWLEDGED (1u << 22)
#define FIFO_EMPTY (1u << 23)

/* In CR1. The first three lie where their flags do. */
#define WAKE_ON_FIFO_EMPTY (1u << 30)
#define INTERRUPT_ENABLES (DATA_READY | ALL_SENT | ROOM_TO_SEND | WAKE_ON_FIFO_EMPTY)

/* This many status reads, this close together and with no data moved, are a firmware that waits. */
#define WAITING_POLLS 3u
#define WAITING_INSTRUCTIONS 100u
#define IDLE_MILLISECONDS 100
/* A request with no answer after so many was lost, and the host must get its turn to repeat it. */
#define PATIENT_TURNAROUNDS 500u

static bool port_ready(const machine *self, short event, int milliseconds) {
    struct pollfd watched[] = {{.fd = self->port, .events = event}, {.fd = self->wake, .events = POLLIN}};
    return poll(watched, 2, milliseconds) > 0 && watched[0].revents & event;
}

/* The flags that raise the interrupt. */
static uint32_t wakers(const machine *self) {
    const uint32_t control = self->shared->serial_control;
    return (control & (DATA_READY | ALL_SENT | ROOM_TO_SEND)) | (control & DATA_READY ? OVERRUN : 0) |
           (control & WAKE_ON_FIFO_EMPTY ? FIFO_EMPTY : 0);
}

static void check_line(machine *self, bool receiving) {
    if (!self->shared->line_checked[receiving]) {
        self->shared->line_checked[receiving] = 1;
        self->shared->check_line(receiving);
    }
}

static uint32_t bytes_unsent(const machine *self) {
    const uint64_t now = self->shared->cycles, period = self->shared->cycles_per_byte;
    return self->usart.all_sent > now ? (uint32_t)((self->usart.all_sent - now + period - 1) / period) : 0;
}

static void deliver_to_host(machine *self, uint32_t held_back) {
    usart *line = &self->usart;
    while (line->outgoing_count > held_back) {
        const ssize_t written = write(self->port, line->outgoing, line->outgoing_count - held_back);
        if (written > 0) {
            line->outgoing_count -= (uint32_t)written;
            memmove(line->outgoing, line->outgoing + written, line->outgoing_count);
        } else if (errno != EINTR && !port_ready(self, POLLOUT, 1000)) {
            line->outgoing_count = 0; /* Nobody is listening. */
        }
    }
}

static void take_from_host(machine *self) {
    usart *line = &self->usart;
    const bool out_of_turn = self->shared->turnaround && !line->owes_answer &&
                             (!line->hosts_turn || self->shared->cycles < line->hosts_turn);
    if (line->incoming_next < line->incoming_count || !self->shared->receiver_enabled || out_of_turn) {
        return;
    }
    const ssize_t count = read(self->port, line->incoming, WIRE_BYTES);
    if (count > 0) {
        check_line(self, true);
        line->owes_answer = true;
        line->hosts_turn = 0;
        line->incoming_next = 0;
        line->incoming_count = (uint32_t)count;
        line->next_arrival = self->shared->cycles + self->shared->cycles_per_byte;
    }
}

static void fill_fifo(machine *self) {
    usart *line = &self->usart;
    while (line->incoming_next < line->incoming_count && line->next_arrival <= self->shared->cycles) {
        const uint8_t byte = line->incoming[line->incoming_next++];
        line->next_arrival += self->shared->cycles_per_byte;
        if (line->fifo_count < self->shared->fifo_depth) {
            line->fifo[(line->fifo_first + line->fifo_count++) % FIFO_BYTES] = byte;
        } else {
            line->overrun = true;
            self->shared->overruns++;
        }
    }
}

uint64_t usart_next_event(const machine *self) {
    const usart *line = &self->usart;
    const uint32_t unsent = bytes_unsent(self);
    const uint64_t sent =
        unsent ? line->all_sent - (uint64_t)(unsent - 1) * self->shared->cycles_per_byte : NEVER;
    return line->incoming_next < line->incoming_count && line->next_arrival < sent ? line->next_arrival
                                                                                   : sent;
}

void usart_await_host(machine *self, bool blocking) {
    deliver_to_host(self, bytes_unsent(self));
    if (!blocking || port_ready(self, self->shared->receiver_enabled ? POLLIN : 0, IDLE_MILLISECONDS)) {
        take_from_host(self);
    } else {
        uint8_t signals[64];
        (void)!read(self->wake, signals, sizeof signals);
    }
}

/* A firmware that has answered, and now waits for something other than its transmitter, has said its piece.
 */
void usart_rest(machine *self) {
    shared *board = self->shared;
    usart *line = &self->usart;
    line->fruitless_polls = 0;
    if (board->turnaround && line->owes_answer &&
        board->cycles > line->next_arrival + (uint64_t)PATIENT_TURNAROUNDS * board->turnaround) {
        line->owes_answer = false;
        board->last_sent = line->all_sent = board->cycles;
    }
    if (board->turnaround && !line->owes_answer && !line->hosts_turn &&
        !(wakers(self) & (ALL_SENT | ROOM_TO_SEND | FIFO_EMPTY))) {
        line->hosts_turn = line->all_sent + board->turnaround;
    }
}

static uint32_t flags(const machine *self) {
    const shared *board = self->shared;
    const usart *line = &self->usart;
    const uint32_t unsent = bytes_unsent(self); /* One of them is in the shift register. */
    return (line->overrun ? OVERRUN : 0) | (line->fifo_count ? DATA_READY : 0) | (unsent ? 0 : ALL_SENT) |
           (unsent <= board->fifo_depth ? ROOM_TO_SEND : 0) | (unsent <= 1 ? FIFO_EMPTY : 0) |
           (board->transmitter_enabled ? TRANSMITTER_ACKNOWLEDGED : 0) |
           (board->receiver_enabled ? RECEIVER_ACKNOWLEDGED : 0);
}

uint64_t usart_update_interrupt(machine *self) {
    shared *board = self->shared;
    fill_fifo(self);
    board->exceptions[board->serial_exception].asserted = flags(self) & wakers(self);
    return wakers(self) ? usart_next_event(self) : NEVER;
}

static void note_activity(machine *self) {
    self->usart.fruitless_polls = 0;
    if (wakers(self)) {
        self->shared->next_look = 0;
    }
}

uint32_t usart_status(machine *self) {
    const shared *board = self->shared;
    usart *line = &self->usart;
    fill_fifo(self);
    if (board->instructions - line->last_poll > WAITING_INSTRUCTIONS) {
        line->fruitless_polls = 0;
    }
    line->last_poll = board->instructions;
    if (++line->fruitless_polls >= WAITING_POLLS) {
        if (!bytes_unsent(self)) {
            usart_rest(self);
        }
        leap(self);
        fill_fifo(self);
        line->fruitless_polls = 0;
    }
    return flags(self);
}

uint32_t usart_receive(machine *self) {
    usart *line = &self->usart;
    fill_fifo(self);
    note_activity(self);
    if (!line->fifo_count) {
        return 0;
    }
    line->fifo_count--;
    return line->fifo[line->fifo_first++ % FIFO_BYTES];
}

void usart_transmit(machine *self, uint8_t byte) {
    shared *board = self->shared;
    usart *line = &self->usart;
    check_line(self, false);
    note_activity(self);
    line->owes_answer = false;
    line->hosts_turn = 0;
    const uint32_t unsent = bytes_unsent(self);
    if (!board->transmitter_enabled || unsent > board->fifo_depth) {
        return;
    }
    if (line->outgoing_count == WIRE_BYTES) {
        deliver_to_host(self, unsent);
    }
    line->outgoing[line->outgoing_count++] = byte;
    board->last_sent = line->all_sent = (unsent ? line->all_sent : board->cycles) + board->cycles_per_byte;
}

bool usart_set_interrupts(machine *self, uint32_t control) {
    if ((control ^ self->shared->serial_control) & ~INTERRUPT_ENABLES) {
        return false;
    }
    self->shared->serial_control = control;
    self->shared->next_look = 0;
    return true;
}

void usart_clear(machine *self, uint32_t cleared) {
    note_activity(self);
    if (cleared & OVERRUN) {
        self->usart.overrun = false;
    }
}

/* Both wires go on working while the firmware computes. */
void usart_service(machine *self) {
    deliver_to_host(self, bytes_unsent(self));
    fill_fifo(self);
    take_from_host(self);
}
