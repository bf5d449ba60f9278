/* Wires the hook into Unicorn. Registers that are read in hot loops are served here, the rest by Python. */
#include <stdlib.h>
#include <string.h>

#include "hook.h"

#define PERIPHERALS 0x40000000u
#define PERIPHERALS_BYTES 0x20000000u
#define CORE_REGISTERS 0xE0000000u
#define CORE_REGISTERS_BYTES 0x100000u

#define LOWEST_RETURN_CODE 0xFFFFFFE0u
#define NOWHERE 0xFFFFFFFFu

#define USART_CR1 0x00u
#define USART_ISR 0x1Cu
#define USART_ICR 0x20u
#define USART_RDR 0x24u
#define USART_TDR 0x28u
#define DWT_CYCCNT 0xE0001004u
#define INSTRUCTION_COUNT 0xE0001FC8u

/* A block is charged whole at its entry, so a counter read inside it gives back what has yet to run. */
static uint32_t instructions_ahead(machine *self) {
    const block *code = self->current;
    uint32_t earlier = self->counter_reads++;
    for (uint32_t index = 0; index < code->group_count; index++) {
        const access_group *group = &code->groups[index];
        for (uint32_t place = 0; place < group->access_count; place++) {
            const memory_access *access = &group->accesses[place];
            const uint32_t address = self->results[group->first.step] + access->offset;
            if ((address == DWT_CYCCNT || address == INSTRUCTION_COUNT) && access->kind == READ &&
                !earlier--) {
                return code->instruction_count - access->instruction;
            }
        }
    }
    return 0;
}

static uint32_t read_cycle_counter(machine *self) {
    const uint32_t ahead =
        instructions_ahead(self) * self->current_timing->cycles / self->current->instruction_count;
    const shared *board = self->shared;
    return board->counter_offset + (board->counter_running ? (uint32_t)board->cycles - ahead : 0);
}

static uint64_t read_core(uc_engine *engine, uint64_t offset, unsigned size, void *context) {
    (void)engine;
    machine *self = context;
    const uint32_t address = CORE_REGISTERS + (uint32_t)offset;
    switch (address) {
    case DWT_CYCCNT:
        return read_cycle_counter(self);
    case INSTRUCTION_COUNT:
        return (uint32_t)self->shared->instructions - instructions_ahead(self);
    default:
        return self->shared->read_register(address, size);
    }
}

static void write_core(uc_engine *engine, uint64_t offset, unsigned size, uint64_t data, void *context) {
    (void)engine;
    const machine *self = context;
    self->shared->write_register(CORE_REGISTERS + (uint32_t)offset, size, (uint32_t)data);
}

static bool usart_running(const machine *self) {
    return self->shared->receiver_enabled || self->shared->transmitter_enabled;
}

static bool is_usart_control(const machine *self, uint32_t address, unsigned size) {
    return address == self->shared->serial_port + USART_CR1 && size == 4 && usart_running(self);
}

static uint64_t read_peripheral(uc_engine *engine, uint64_t offset, unsigned size, void *context) {
    (void)engine;
    machine *self = context;
    const uint32_t address = PERIPHERALS + (uint32_t)offset;
    if (address == self->shared->serial_port + USART_ISR && usart_running(self)) {
        return usart_status(self);
    }
    if (address == self->shared->serial_port + USART_RDR && usart_running(self)) {
        return usart_receive(self);
    }
    if (is_usart_control(self, address, size)) {
        return self->shared->serial_control;
    }
    return self->shared->read_register(address, size);
}

static void write_peripheral(uc_engine *engine, uint64_t offset, unsigned size, uint64_t data,
                             void *context) {
    (void)engine;
    machine *self = context;
    const uint32_t address = PERIPHERALS + (uint32_t)offset;
    if (address == self->shared->serial_port + USART_TDR && usart_running(self)) {
        usart_transmit(self, (uint8_t)data);
    } else if (address == self->shared->serial_port + USART_ICR && usart_running(self)) {
        usart_clear(self, (uint32_t)data);
    } else if (!is_usart_control(self, address, size) || !usart_set_interrupts(self, (uint32_t)data)) {
        self->shared->write_register(address, size, (uint32_t)data);
    }
}

machine *machine_open(uc_engine *engine, shared *settings, int port, int wake) {
    machine *self = calloc(1, sizeof *self);
    uc_hook hook;
    if (!self || uc_hook_add(engine, &hook, UC_HOOK_BLOCK, enter_block, self, 1, 0) ||
        uc_mmio_map(engine, PERIPHERALS, PERIPHERALS_BYTES, read_peripheral, self, write_peripheral, self) ||
        uc_mmio_map(engine, CORE_REGISTERS, CORE_REGISTERS_BYTES, read_core, self, write_core, self)) {
        free(self);
        return NULL;
    }
    self->shared = settings;
    self->engine = engine;
    self->port = port;
    self->wake = wake;
    return self;
}

void machine_reset(machine *self) {
    usart_service(self); /* Bytes that have left the chip still reach the host. */
    self->current = NULL;
    self->floats_in_use = false;
    memset(&self->memory, 0, sizeof self->memory);
    memset(&self->usart, 0, sizeof self->usart);
}

uc_err machine_run(machine *self) {
    shared *board = self->shared;
    while (!board->stop) {
        self->spinning = false;
        self->interrupted_by = 0;
        const uc_err error = uc_emu_start(self->engine, board->resume_at, NOWHERE, 0, 0);
        if (self->interrupted_by) {
            if (!enter_exception(self, self->interrupted_by)) {
                return UC_ERR_WRITE_UNMAPPED;
            }
        } else if (self->spinning) {
            await_exception(self, false);
        } else {
            board->resume_at = read_cpu(self, UC_ARM_REG_PC) | 1;
            if (!error) { /* Only WFI stops Unicorn like that. */
                await_exception(self, true);
            } else if (board->resume_at < LOWEST_RETURN_CODE ||
                       !return_from_exception(self, board->resume_at)) {
                return error;
            }
        }
    }
    return UC_ERR_OK;
}

void machine_close(machine *self) { free(self); }
