/* The emulated board's hot path. Python decodes and times each block of code once; this code
 * replays those answers, and adds what depends on the run: branches, caches, exceptions
 * and the serial port. native.py mirrors every structure down to `shared`. */
#ifndef OSSICLE_HOOK_H
#define OSSICLE_HOOK_H

#include <stdbool.h>
#include <stdint.h>
#include <unicorn/unicorn.h>

enum operation { REGISTER, LOAD_WORD, LOAD_HALF, LOAD_BYTE, ADD, SUB, MUL, AND, LSL, LSR, ASR };
enum access_kind { READ, WRITE, PRELOAD };
enum branch_kind { NO_BRANCH, DIRECT, CONDITIONAL, INDIRECT, ENDLESS };
enum region_kind { TIGHTLY_COUPLED, CACHED, NOT_READY };
enum fault { FPU_DISABLED, UNALIGNED, MEMORY_NOT_READY, STALE_READ };
enum line_state { UNCACHED = 1, DIRTY = 2, UNSAVED = 4, STALE = 8 }; /* See chips/coherence.py. */

#define NEVER UINT64_MAX
#define MOST_EXCEPTIONS 256u
#define MOST_TRANSFERS 16u
#define PRIORITY_BITS 0xF0

/* An earlier step's result plus a constant. Result 0 is zero. */
typedef struct {
    uint32_t step, offset;
} value;

/* One step in working out a block's addresses from the registers at its entry. */
typedef struct {
    uint32_t operation;
    value left, right;
} step;

typedef struct {
    uint32_t offset, size, kind;
    uint32_t scatter;     /* bytes over which an index that is not known may fall */
    uint32_t instruction; /* its place in the block */
} memory_access;

/* The accesses that share a base address. */
typedef struct {
    value first;
    uint32_t access_count;
    const memory_access *accesses;
    uint32_t picks_bank;        /* bit 2 of the base decides whether two loads pair */
    uint32_t unaligned_cost[4]; /* by the base's two low bits */
    int32_t unaligned_fault[4]; /* the instruction that faults, or -1 */
} access_group;

/* A block's cost from one pipeline state, and the states that it leaves. */
typedef struct timing {
    uint32_t entry, banks, cycles;
    uint32_t exit[2]; /* by whether the branch is taken */
    struct timing *next;
} timing;

typedef struct block {
    uint32_t address, size, instruction_count;
    uint32_t step_count, group_count;
    const step *steps;
    const access_group *groups;
    int32_t first_float;
    uint32_t branch, mispredict_cost;
    uint64_t runs, cycles, stalls;
    uint64_t predicted_since;
    uint32_t predicted_target, confidence;
    timing *timings;
    struct block *next;
} block;

typedef struct {
    uint32_t kind;
    uint32_t latency;   /* core cycles until the first word of a line arrives */
    uint32_t occupancy; /* core cycles for which a line holds the bus */
    uint8_t *lines;     /* a line_state for each line of a RAM */
} region;

typedef struct {
    uint8_t *contents;
    uint32_t size;
} memory;

/* Both counts are powers of two. */
typedef struct {
    uint32_t enabled, lines, ways;
} cache_settings;

typedef struct {
    int16_t priority;
    bool enabled, pending, active, asserted;
} exception;

/* Python moves DMA's data in bulk, late. This tells when the core is about to notice. */
typedef struct {
    uint32_t start, size, next; /* `next` is the offset that is moved at the cycle `due` */
    uint64_t due;
    double cycles_a_byte;
} transfer;

/* What Python reads and sets. */
typedef struct {
    uint64_t cycles, instructions, overruns, cycles_asleep;
    uint64_t next_event; /* when catch_up is due */
    uint64_t next_look;  /* set to 0 after changing that, or any exception */
    uint64_t last_sent;  /* when the firmware's latest byte has left */
    uint32_t stop, resume_at;
    uint32_t summoned;   /* another thread asks for catch_up */
    uint32_t turnaround; /* cycles from an answer to the host's next request. With 0, time never pauses */
    uint32_t runs_free, core_stalled;
    uint32_t vector_table, exception_count, active_exception, subpriority_bits, stacks_floats, default_fpscr;
    uint32_t serial_exception, serial_control; /* CR1 */
    uint32_t transfer_count;
    transfer transfers[MOST_TRANSFERS];
    exception exceptions[MOST_EXCEPTIONS];
    uint32_t fpu_enabled, predictor_entries;
    uint32_t line_shift;  /* a cache line is 1 << line_shift bytes */
    uint32_t serial_port; /* the address of its registers */
    cache_settings code_cache, data_cache;
    uint32_t counter_running, counter_offset;
    uint32_t receiver_enabled, transmitter_enabled, fifo_depth, cycles_per_byte;
    uint32_t line_checked[2]; /* by whether it is the receiving line */
    region regions[256];      /* by an address's top byte */
    memory memories[256];     /* likewise */
    block *(*describe_block)(uint32_t address, uint32_t size);
    timing *(*time_block)(uint32_t address, uint32_t size, uint32_t entry, uint32_t banks);
    uint32_t (*read_register)(uint32_t address, uint32_t size);
    void (*write_register)(uint32_t address, uint32_t size, uint32_t data);
    void (*catch_up)(void);
    void (*check_line)(uint32_t receiving);
    void (*report_fault)(uint32_t fault, uint32_t address, uint32_t size, uint32_t instruction);
} shared;

#define MOST_CACHE_LINES 2048u

typedef struct {
    uint32_t tags[MOST_CACHE_LINES];
    uint64_t ready[MOST_CACHE_LINES];
    bool dirty[MOST_CACHE_LINES];
    uint32_t random;
} cache;

typedef struct {
    cache code, data;
    uint64_t bus_free;
    uint32_t random;
    const memory_access *stale_read;
} memory_system;

#define WIRE_BYTES 4096u
#define FIFO_BYTES 16u

typedef struct {
    uint8_t incoming[WIRE_BYTES], fifo[FIFO_BYTES], outgoing[WIRE_BYTES];
    uint32_t incoming_next, incoming_count, fifo_first, fifo_count, outgoing_count;
    uint64_t next_arrival, all_sent, last_poll;
    uint32_t fruitless_polls;
    bool overrun, owes_answer;
    uint64_t hosts_turn; /* when time pauses for the next request; 0 until the firmware has said its piece */
} usart;

#define BLOCK_BUCKETS 65536u
#define MAX_STEPS 2048u

typedef struct {
    shared *shared;
    uc_engine *engine;
    int port, wake;
    block *current;
    const timing *current_timing;
    uint32_t counter_reads; /* by the current block, so far */
    uint64_t predictions_made, next_service;
    bool floats_in_use;      /* CONTROL.FPCA */
    bool spinning;           /* Unicorn was stopped at an endless loop */
    uint32_t interrupted_by; /* or for this exception */
    uint32_t results[MAX_STEPS];
    memory_system memory;
    usart usart;
    block *buckets[BLOCK_BUCKETS];
} machine;

/* Each returns the cycles for which the core stalls. */
uint32_t fetch_code(machine *self, const block *code);
uint32_t touch_data(machine *self, const access_group *group, uint32_t base, uint64_t now);

uint32_t usart_status(machine *self);
uint32_t usart_receive(machine *self);
void usart_transmit(machine *self, uint8_t byte);
bool usart_set_interrupts(machine *self, uint32_t control); /* false if more than those would change */
void usart_clear(machine *self, uint32_t flags);
void usart_service(machine *self);
uint64_t usart_next_event(const machine *self);
uint64_t usart_update_interrupt(machine *self); /* returns when it may next change */
void usart_await_host(machine *self, bool blocking);
void usart_rest(machine *self);

uint32_t read_cpu(const machine *self, int name);
uint32_t due_exception(machine *self, bool despite_primask);
/* Both move resume_at, and give false if the frame is no good. */
bool enter_exception(machine *self, uint32_t number);
bool return_from_exception(machine *self, uint32_t code);

/* Moves the clock to the next event. With none in sight, waits for the host with the clock stopped. */
void leap(machine *self);
uint32_t look_around(machine *self); /* returns the exception to take, or 0 */
void await_exception(machine *self, bool asleep);

static inline void *memory_at(const machine *self, uint32_t address, uint32_t size) {
    const memory *holder = &self->shared->memories[address >> 24];
    const uint32_t offset = address & 0xFFFFFF;
    return offset + size <= holder->size ? holder->contents + offset : NULL;
}

void enter_block(uc_engine *engine, uint64_t address, uint32_t size, void *context);

machine *machine_open(uc_engine *engine, shared *settings, int port, int wake);
void machine_reset(machine *self);
uc_err machine_run(machine *self); /* until `stop`, or a fault */
void machine_close(machine *self);

#endif
