#include "runtime/kernel/image/claim.h"

#include "runtime/core/context/user_maps.h"

enum {
    LOCK_SPINS = 20000,
    LOCK_ATTEMPTS = 1 << 21, /* a quarter of the steps that BPF allows a hit */
    LOCK_NANOSECONDS = 1000000000,
};

/* Plain per-CPU shards would lose updates when an interrupt's handler runs inside another. The exchange is
 * also the barrier that the epoch protocol needs. */
HOT uint64_t kernel_claim(uint64_t cpu, offset_t *worker)
{
#pragma clang loop unroll(full)
    for (uint64_t level = 1; level <= WORKERS_PER_CPU; level++) {
        *worker = region_header()->workers[(cpu * WORKERS_PER_CPU + level - 1) % MAX_WORKERS];
        if (LIKELY(*worker && COMPARE_AND_SWAP(((struct worker *)region_at(*worker))->claimed, 0, 1) == 0))
            return cpu * WORKERS_PER_CPU + level;
    }
    FETCH_AND_ADD(region_header()->losses[LOSS_REENTRY], 1);
    return 0;
}

HOT void kernel_release(const struct context *context)
{
    struct worker *worker = worker_of(context);
    STORE_RELEASE(worker->claimed, 0);
}

static uint64_t register_value(const uint64_t *registers, uint64_t number)
{
    return number < SAVED_WORDS ? registers[number] : 0;
}

static uint64_t index_value(const uint64_t *registers, const struct site_operand *operand)
{
    uint64_t value = register_value(registers, operand->index);
    if (operand->index_width == INDEX_WHOLE)
        return value;
    return operand->index_width == INDEX_SIGNED_32 ? (uint64_t)(int32_t)value : (uint32_t)value;
}

HOT offset_t kernel_find_site(uint64_t cookie, uint64_t address)
{
    uint64_t rows = cookie >> SITE_ROWS_SHIFT;
    offset_t table = (uint32_t)cookie;
    return rows ? *(const uint32_t *)region_at(table + address % SITE_OFFSET_SPAN % rows * sizeof(uint32_t))
                : table;
}

void kernel_fetch_operands(struct context *context, offset_t site_offset, const uint64_t *registers)
{
    const struct uprobe_site *site = region_at(site_offset);
    context->site = (const struct string *)(site + 1);
    context->bad_operands = site->bad;
    for (uint64_t i = 0; i < MAX_OPERANDS && site->wanted >> i; i++) {
        const struct site_operand *operand = &site->operands[i];
        if (!(site->wanted >> i & 1))
            continue;
        uint64_t *value = &context->operands[i];
        *value = (uint64_t)operand->number +
                 (register_value(registers, operand->base) >> operand->shift % 64) +
                 index_value(registers, operand) * operand->scale;
        if (operand->is_memory &&
            !platform_read(context, SPACE_USER, value, *value, smaller(operand->size, sizeof *value)))
            context->bad_operands |= UINT64_C(1) << i;
        uint64_t unused = (64 - 8U * operand->size) % 64;
        *value = operand->is_signed ? (uint64_t)((int64_t)(*value << unused) >> unused)
                                    : *value << unused >> unused;
    }
}

/* The owner may be the very handler that this one has interrupted, so most waits are short. A uprobe has
 * interrupted none, and may sleep. It outwaits an owner that was preempted, or that needs a page. */
HOT bool platform_wait_for_lock(struct context *context, offset_t lock, uint64_t attempt)
{
    (void)lock;
#ifndef __bpf__
    cpu_pause();
#endif
    if (attempt < LOCK_SPINS || !context->site)
        return attempt < LOCK_SPINS;
    platform_give_way(context);
    uint64_t now = (uint64_t)builtin_steady_clock(context);
    if (attempt == LOCK_SPINS)
        hit_of(context)->waiting_since = now;
    return attempt < LOCK_ATTEMPTS && now - hit_of(context)->waiting_since < LOCK_NANOSECONDS;
}

/* A hit keeps its worker while it waits, so one that has taken any of the CPU's last few does not. */
bool platform_wait_for_maps(struct context *context)
{
    const uint32_t *workers = region_header()->workers;
    uint64_t last = ((uint64_t)builtin_cpu(context) + 1) * WORKERS_PER_CPU - 1;
    if (!context->site || context->worker == workers[last % MAX_WORKERS] ||
        context->worker == workers[(last - 1) % MAX_WORKERS])
        return false;
    platform_give_way(context);
    return true;
}

HOT enum shortcut platform_try_user_string(struct context *context, struct string *into, uint64_t address,
                                           uint64_t limit)
{
    (void)context, (void)into, (void)address, (void)limit;
    return SHORTCUT_NONE;
}

HOT bool platform_catch_up(void)
{
    return true;
}

void platform_emit(struct context *context, const struct record *record)
{
    ring_write(context, record);
}

bool platform_wait_for_room(struct context *context)
{
    (void)context;
    return false;
}
