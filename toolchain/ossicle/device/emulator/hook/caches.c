/* The two caches and the bus behind them. Both replace a way at random. */
#include "hook.h"

#define FILLS_IN_FLIGHT 2u

static uint32_t next_random(uint32_t *state) {
    *state = *state * 1664525u + 1013904223u;
    return *state >> 16;
}

static uint32_t wait_until(uint64_t then, uint64_t now) { return then > now ? (uint32_t)(then - now) : 0; }

static const region *region_of(const machine *self, uint32_t line) {
    return &self->shared->regions[line << self->shared->line_shift >> 24];
}

/* Returns when the first word arrives. */
static uint64_t use_bus(machine *self, const region *source, uint64_t now) {
    const uint64_t start = now + wait_until(self->memory.bus_free, now);
    self->memory.bus_free = start + source->occupancy;
    return start + source->latency;
}

/* Returns the slot that holds the line, after starting to fill it if it was absent. */
static inline uint32_t find_line(machine *self, cache *store, const cache_settings *shape, uint32_t line,
                                 uint64_t now) {
    const uint32_t ways = shape->ways, first = (line * ways & (shape->lines - 1)) % MOST_CACHE_LINES;
    for (uint32_t slot = first; slot < first + ways; slot++) {
        if (store->tags[slot] == line) {
            return slot;
        }
    }
    const uint32_t slot = first + next_random(&store->random) % ways;
    store->ready[slot] = use_bus(self, region_of(self, line), now);
    if (store->dirty[slot]) {
        use_bus(self, region_of(self, store->tags[slot]), now);
    }
    store->tags[slot] = line;
    store->dirty[slot] = false;
    return slot;
}

uint32_t fetch_code(machine *self, const block *code) {
    cache *store = &self->memory.code;
    const uint32_t last = (code->address + code->size - 1) >> self->shared->line_shift;
    uint64_t now = self->shared->cycles;
    for (uint32_t line = code->address >> self->shared->line_shift; line <= last; line++) {
        const uint64_t ready =
            self->shared->code_cache.enabled
                ? store->ready[find_line(self, store, &self->shared->code_cache, line, now)]
                : use_bus(self, &self->shared->regions[code->address >> 24], now);
        now += wait_until(ready, now);
    }
    return (uint32_t)(now - self->shared->cycles);
}

static void await_dma(shared *board, uint32_t address, const memory_access *access) {
    for (const transfer *one = board->transfers; one < board->transfers + board->transfer_count; one++) {
        const uint32_t offset = address - one->start;
        if (offset < one->size) {
            const uint32_t ahead = (offset + one->size - one->next) % one->size;
            const bool in_its_way = access->scatter || ahead + access->size > one->size;
            if (board->cycles >= one->due + (in_its_way ? 0 : (uint64_t)(ahead * one->cycles_a_byte))) {
                board->catch_up();
                return;
            }
        }
    }
}

static uint32_t touch_line(machine *self, uint32_t line, const memory_access *access, uint64_t now) {
    const region *source = region_of(self, line);
    const uint32_t kind = access->kind;
    bool cached = self->shared->data_cache.enabled;
    if (cached && source->lines) {
        uint8_t *state = &source->lines[line & 0xFFFFFF >> self->shared->line_shift];
        if (*state & UNCACHED) {
            cached = false;
        } else if (kind == WRITE && !access->scatter) {
            *state |= DIRTY | UNSAVED;
        } else if (*state & STALE && kind == READ && !access->scatter) {
            self->memory.stale_read = access;
        }
    }
    cache *store = &self->memory.data;
    if (!cached) {
        return kind == READ ? wait_until(use_bus(self, source, now), now) : 0;
    }
    const uint32_t slot = find_line(self, store, &self->shared->data_cache, line, now);
    if (kind == READ) {
        return wait_until(store->ready[slot], now);
    }
    /* Stores and preloads go on without their line, until the fill buffers run out. */
    store->dirty[slot] |= kind == WRITE;
    return wait_until(self->memory.bus_free, now + FILLS_IN_FLIGHT * source->occupancy);
}

uint32_t touch_data(machine *self, const access_group *group, uint32_t base, uint64_t now) {
    uint32_t stalls = 0;
    for (uint32_t index = 0; index < group->access_count; index++) {
        const memory_access *access = &group->accesses[index];
        uint32_t address = base + access->offset;
        if (self->shared->transfer_count) {
            await_dma(self->shared, address, access);
        }
        if (access->scatter) {
            address += next_random(&self->memory.random) % access->scatter / access->size * access->size;
        }
        const uint32_t last = (address + access->size - 1) >> self->shared->line_shift;
        for (uint32_t line = address >> self->shared->line_shift; line <= last; line++) {
            stalls += touch_line(self, line, access, now + stalls + access->instruction / 2);
        }
    }
    return stalls;
}
