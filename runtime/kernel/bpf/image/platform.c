/* Memory and the current task, through the kernel's helpers. */
#include "runtime/core/by_words.h"
#include "runtime/core/context/call_registers.h"
#include "runtime/core/process.h"
#include "runtime/kernel/bpf/image/bpf.h"

HOT char *platform_region(void)
{
    return region;
}

HOT bool platform_read(struct context *context, uint64_t space, void *into, uint64_t address, uint64_t size)
{
    (void)context;
    if (space == SPACE_KERNEL)
        return bpf_probe_read_kernel(bpf_real(into), bpf_bounded(size), address) == 0;
    return bpf_copy_from_user(bpf_real(into), bpf_bounded(size), address) == 0;
}

static inline HOT bool load_word(struct context *context, uint64_t space, uint64_t address, uint64_t *value)
{
    bool ok = platform_read(context, space, &hit_of(context)->fetched, address, sizeof *value);
    *value = hit_of(context)->fetched;
    return ok;
}

static COLD int64_t read_text_slowly(struct context *context, uint64_t space, char *into, uint64_t address,
                                     uint64_t limit)
{
    return read_text_by_words(load_word, context, space, into, address, limit);
}

/* The string helpers read one byte more than is wanted, and cannot wait for a page to come in. The slow way
 * can, in a uprobe. */
HOT int64_t platform_read_text(struct context *context, uint64_t space, char *into, uint64_t address,
                               uint64_t limit)
{
    int64_t size = space == SPACE_KERNEL
                       ? bpf_probe_read_kernel_str(bpf_real(into), bpf_bounded(limit + 1), address)
                       : bpf_probe_read_user_str(bpf_real(into), bpf_bounded(limit + 1), address);
    return LIKELY(size > 0) ? size - 1 : read_text_slowly(context, space, into, address, limit);
}

/* No helper is made for this. But this one looks its page up through get_user_pages(), which reschedules on
 * every kernel, and the probed code is sure to be there. Four calls let a wait last in fewer steps. */
HOT void platform_give_way(struct context *context)
{
#pragma clang loop unroll(full)
    for (int i = 0; i < 4; i++)
        bpf_copy_from_user_task(bpf_real_word(&hit_of(context)->fetched), 1,
                                context_registers(context)[SAVED_PC], bpf_get_current_task_btf(), 0);
}

/* The thread's id, with the process's in the upper half. */
static inline uint64_t current_ids(struct context *context)
{
    const struct region_header *header = region_header();
    if (LIKELY(!header->namespace_inode))
        return bpf_task_ids();
    uint64_t *ids = &hit_of(context)->fetched;
    bpf_get_ns_current_pid_tgid(header->namespace_device, header->namespace_inode, bpf_real_word(ids),
                                sizeof *ids);
    return *ids;
}

HOT int64_t builtin_pid(struct context *context)
{
    return (int64_t)(current_ids(context) >> 32);
}

HOT int64_t builtin_tid(struct context *context)
{
    return (uint32_t)current_ids(context);
}

static inline uint64_t kernel_word(struct context *context, uint64_t address)
{
    platform_read(context, SPACE_KERNEL, &hit_of(context)->fetched, address, sizeof(uint64_t));
    return hit_of(context)->fetched;
}

/* A struct pid has one number for each namespace, from the first down to its own. */
int64_t builtin_ppid(struct context *context)
{
    const struct task_offsets *at = &core_settings.task;
    uint64_t task = (uint64_t)bpf_get_current_task();
    uint32_t level = 0;
    if (region_header()->namespace_inode) {
        if (!current_ids(context))
            return 0;
        level = (uint32_t)kernel_word(context, kernel_word(context, task + at->thread_pid) + at->level);
    }
    uint64_t leader = kernel_word(context, kernel_word(context, task + at->real_parent) + at->group_leader);
    uint64_t pid = kernel_word(context, leader + at->thread_pid);
    if ((uint32_t)kernel_word(context, pid + at->level) < level)
        return 0;
    return (uint32_t)kernel_word(context, pid + at->numbers + level * at->number_size);
}

HOT int64_t builtin_uid(struct context *context)
{
    (void)context;
    return (uint32_t)bpf_get_current_uid_gid();
}

HOT int64_t builtin_gid(struct context *context)
{
    (void)context;
    return (int64_t)((uint64_t)bpf_get_current_uid_gid() >> 32);
}

int64_t builtin_effective_id(struct context *context, int64_t of_group)
{
    const struct task_offsets *at = &core_settings.task;
    uint64_t credentials = kernel_word(context, (uint64_t)bpf_get_current_task() + at->cred);
    return (uint32_t)kernel_word(context, credentials + (of_group ? at->egid : at->euid));
}

HOT int64_t builtin_cpu(struct context *context)
{
    (void)context;
    return bpf_get_smp_processor_id();
}

HOT int64_t builtin_task_current(struct context *context)
{
    (void)context;
    return bpf_get_current_task();
}

HOT int64_t builtin_task_flags(struct context *context, int64_t offset)
{
    (void)context;
    return (int64_t)bpf_typed_load((uint64_t)bpf_get_current_task_btf(), (uint64_t)offset, 32);
}

/* Finds the NUL without a loop, which would cost a step per turn. */
HOT void builtin_execname(struct context *context, struct string *result)
{
    (void)context;
    bpf_task_name(result->bytes);
    const word_t *words = (const word_t *)result->bytes;
    uint64_t length = bytes_before_nul(words[0]);
    result->length = length < sizeof *words ? length : length + bytes_before_nul(words[1]);
    string_finish(result);
}

/* No helper reads the wall clock, but atomic time moves with it when the date is set. */
HOT int64_t builtin_wall_clock(struct context *context)
{
    (void)context;
    return bpf_ktime_get_tai_ns() - region_header()->clocks.atomic_lead;
}

HOT int64_t builtin_steady_clock(struct context *context)
{
    (void)context;
    return bpf_ktime_get_ns();
}

HOT uint64_t platform_call_registers(uint64_t address)
{
    (void)address;
    return (uint64_t)bpf_task_pt_regs(bpf_get_current_task_btf());
}

HOT uint64_t platform_call_word(uint64_t registers, uint64_t word, uint64_t bits)
{
    return bpf_typed_load(registers, word * sizeof word, bits);
}

bool platform_user_registers(struct context *context, uint64_t *into)
{
    /* After a tail call, those of the hit are no longer the thread's. */
    if (context->site) {
        copy_words(into, context_registers(context), SAVED_WORDS);
        return true;
    }
    uint64_t registers = (uint64_t)bpf_task_pt_regs(bpf_get_current_task_btf());
    return platform_read(context, SPACE_KERNEL, into, registers, SAVED_WORDS * sizeof *into) &&
           SAVED_MODE_IS_USER(into[SAVED_MODE]);
}

bool platform_write(struct context *context, uint64_t address, const void *from, uint64_t size)
{
    (void)context;
    /* The verifier wants a size that cannot be 0. */
    return !size || bpf_probe_write_user(address, bpf_real((void *)from), bpf_bounded(size - 1) + 1) == 0;
}

/* LLVM must neither see that this does nothing, nor change its parameters. */
__attribute__((optnone)) COLD int64_t bpf_await_stack(uint64_t *into, int64_t size)
{
    __asm__ volatile("" : "+r"(size) : "r"(into) : "memory");
    return size;
}

HOT uint64_t platform_kernel_stack(struct context *context, uint64_t *into, uint64_t most)
{
    (void)context;
    int64_t size = bpf_await_stack(into, (int64_t)(most * sizeof *into));
    return size > 0 ? smaller((uint64_t)size / sizeof *into, most) : 0;
}

HOT bool platform_read_counter(struct context *context, uint64_t counter, uint64_t *into)
{
    uint64_t index = (uint64_t)builtin_cpu(context) * MAX_COUNTERS + counter;
    uint64_t counters;
    __asm__ volatile("%0 = %1 ll" : "=r"(counters) : "i"(BPF_COUNTERS));
    int64_t count = bpf_perf_event_read(counters, (uint32_t)index);
    *into = (uint64_t)count;
    return count >= 0;
}

int64_t builtin_arguments(struct context *context, int64_t wants_end)
{
    uint64_t memory = kernel_word(context, (uint64_t)bpf_get_current_task() + argument_offsets[0]);
    return memory ? (int64_t)kernel_word(context, memory + argument_offsets[wants_end ? 2 : 1]) : 0;
}

int64_t builtin_raise(struct context *context, int64_t signal)
{
    (void)context;
    return (uint64_t)signal <= UINT8_MAX && bpf_send_signal_thread((uint64_t)signal) == 0;
}
