/* Counts each block's instructions and cycles as it is entered. */
#include <string.h>

#include "hook.h"

static block *find_block(machine *self, uint32_t address, uint32_t size) {
    block **bucket = &self->buckets[(address >> 1) % BLOCK_BUCKETS];
    for (block *known = *bucket; known; known = known->next) {
        if (known->address == address && known->size == size) {
            return known;
        }
    }
    block *fresh = self->shared->describe_block(address, size);
    if (fresh) {
        fresh->next = *bucket;
        *bucket = fresh;
    }
    return fresh;
}

static const timing *find_timing(machine *self, block *code, uint32_t entry, uint32_t banks) {
    for (const timing *known = code->timings; known; known = known->next) {
        if (known->entry == entry && known->banks == banks) {
            return known;
        }
    }
    timing *fresh = self->shared->time_block(code->address, code->size, entry, banks);
    if (fresh) {
        fresh->next = code->timings;
        code->timings = fresh;
    }
    return fresh;
}

/* A first-in, first-out table of taken branches, each with its last target and a two-bit counter.
 * With no entries, every taken branch pays. */
static uint32_t branch_penalty(machine *self, block *from, bool taken, uint32_t target) {
    if (!from->predicted_since ||
        self->predictions_made - from->predicted_since >= self->shared->predictor_entries) {
        if (!taken) {
            return 0;
        }
        from->predicted_since = ++self->predictions_made;
        from->predicted_target = target;
        from->confidence = 2;
        return from->mispredict_cost;
    }
    const bool right =
        taken ? from->confidence >= 2 && from->predicted_target == target : from->confidence < 2;
    if (taken) {
        from->predicted_target = target;
        from->confidence += from->confidence < 3;
    } else {
        from->confidence -= from->confidence > 0;
    }
    return right ? 0 : from->mispredict_cost;
}

/* Settles the last block's branch and returns the state of the pipeline; 0 is an empty one. */
static uint32_t leave_block(machine *self, uint32_t next_address) {
    block *last = self->current;
    if (!last) {
        return 0;
    }
    const bool jumped = next_address != last->address + last->size;
    const bool taken = jumped || last->branch == DIRECT;
    const uint32_t penalty = last->branch ? branch_penalty(self, last, taken, next_address) : 0;
    last->cycles += penalty;
    self->shared->cycles += penalty;
    return penalty ? 0 : self->current_timing->exit[taken];
}

static uint32_t peek(const machine *self, uint32_t address, uint32_t size) {
    uint32_t data = 0;
    const void *place = memory_at(self, address, size);
    if (place) {
        memcpy(&data, place, size);
    }
    return data;
}

static uint32_t evaluate(const machine *self, const step *todo) {
    const uint32_t left = self->results[todo->left.step] + todo->left.offset;
    const uint32_t right = self->results[todo->right.step] + todo->right.offset;
    uint32_t content;
    switch (todo->operation) {
    case REGISTER:
        uc_reg_read(self->engine, (int)left, &content);
        return content;
    case LOAD_WORD:
        return peek(self, left, 4);
    case LOAD_HALF:
        return peek(self, left, 2);
    case LOAD_BYTE:
        return peek(self, left, 1);
    case ADD:
        return left + right;
    case SUB:
        return left - right;
    case MUL:
        return left * right;
    case AND:
        return left & right;
    case LSL:
        return left << (right & 31);
    case LSR:
        return left >> (right & 31);
    default:
        return (uint32_t)((int32_t)left >> (right & 31));
    }
}

static bool fail(machine *self, enum fault fault, const block *code, uint32_t instruction) {
    self->shared->report_fault(fault, code->address, code->size, instruction);
    return false;
}

static bool charge_block(machine *self, block *code) {
    shared *board = self->shared;
    if (code->first_float >= 0) {
        if (!board->fpu_enabled) {
            return fail(self, FPU_DISABLED, code, (uint32_t)code->first_float);
        }
        self->floats_in_use = true;
    }
    const uint32_t entry = leave_block(self, code->address);
    for (uint32_t index = 0; index < code->step_count; index++) {
        self->results[index + 1] = evaluate(self, &code->steps[index]);
    }
    uint32_t stalls = board->regions[code->address >> 24].kind == CACHED ? fetch_code(self, code) : 0;
    uint32_t unaligned = 0, banks = 0;
    for (uint32_t index = 0; index < code->group_count; index++) {
        const access_group *group = &code->groups[index];
        const uint32_t base = self->results[group->first.step];
        const uint32_t kind = board->regions[(base + group->first.offset) >> 24].kind;
        if (group->unaligned_fault[base & 3] >= 0) {
            return fail(self, UNALIGNED, code, (uint32_t)group->unaligned_fault[base & 3]);
        }
        if (kind == NOT_READY && !group->accesses[0].scatter) {
            return fail(self, MEMORY_NOT_READY, code, group->accesses[0].instruction);
        }
        if (kind == CACHED) {
            stalls += touch_data(self, group, base, board->cycles + stalls);
            if (self->memory.stale_read) {
                return fail(self, STALE_READ, code, self->memory.stale_read->instruction);
            }
        }
        unaligned += group->unaligned_cost[base & 3];
        banks |= base & 4 ? group->picks_bank : 0;
    }
    self->current_timing = find_timing(self, code, entry, banks);
    if (!self->current_timing) {
        return false;
    }
    const uint32_t cycles = self->current_timing->cycles + unaligned + stalls;
    code->runs++;
    code->cycles += cycles;
    code->stalls += stalls;
    board->cycles += cycles;
    board->instructions += code->instruction_count;
    self->current = code;
    self->counter_reads = 0;
    return true;
}

void enter_block(uc_engine *engine, uint64_t address, uint32_t size, void *context) {
    machine *self = context;
    const bool interrupted =
        self->shared->cycles >= self->shared->next_look && (self->interrupted_by = look_around(self));
    const bool stop = interrupted || __atomic_load_n(&self->shared->stop, __ATOMIC_RELAXED);
    block *code = stop ? NULL : find_block(self, (uint32_t)address, size);
    if (!code || code->branch == ENDLESS || !charge_block(self, code)) {
        self->shared->resume_at = (uint32_t)address | 1;
        self->spinning = !interrupted;
        self->current = NULL;
        uc_emu_stop(engine);
    }
}
