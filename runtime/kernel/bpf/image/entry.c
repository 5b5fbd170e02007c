/* From the kernel's arguments to a context. These are inlined into programs, and must end up with no loop. */
#include "runtime/kernel/bpf/image/bpf.h"

/* The program's own context is not in the region, so it is read where codegen does not look. */
#define PROGRAM_WORD(into, index) \
    __asm__ volatile("%0 = *(u64 *)(%1 + %2)" : "=r"(into) : "r"(program), "i"((index) * 8))
#define TAKE(operand, index)                                 \
    do {                                                     \
        if (wanted >> (operand) & 1)                         \
            PROGRAM_WORD(context->operands[operand], index); \
    } while (0)
#define TAKE_FOUR(first)            \
    TAKE(first, first);             \
    TAKE((first) + 1, (first) + 1); \
    TAKE((first) + 2, (first) + 2); \
    TAKE((first) + 3, (first) + 3)
#define SAVE(index)                                \
    do {                                           \
        if ((index) < SAVED_WORDS)                 \
            PROGRAM_WORD(registers[index], index); \
    } while (0)
#define SAVE_FOUR(first) \
    SAVE(first);         \
    SAVE((first) + 1);   \
    SAVE((first) + 2);   \
    SAVE((first) + 3)

/* A worker's context lies behind its shards. */
static inline HOT struct context *enter(void)
{
    offset_t worker;
    if (!kernel_claim((uint64_t)bpf_get_smp_processor_id(), &worker))
        return NULL;
    struct context *context = region_at(worker + core_settings.worker_size);
    context->worker = worker;
    context->bad_operands = 0;
    context->site = NULL;
    return context;
}

static inline HOT void set_origin(struct context *context, uint64_t address, uint64_t is_user,
                                  uint64_t own_frames)
{
    origin_of(context)->address = address;
    origin_of(context)->is_user = is_user;
    origin_of(context)->own_frames = own_frames;
    origin_of(context)->link = 0;
}

static inline HOT void save_registers(struct context *context, void *program)
{
    uint64_t *registers = context_registers(context);
    SAVE_FOUR(0);
    SAVE_FOUR(4);
    SAVE_FOUR(8);
    SAVE_FOUR(12);
    SAVE_FOUR(16);
    SAVE_FOUR(20);
    SAVE_FOUR(24);
    SAVE_FOUR(28);
    SAVE_FOUR(32);
    _Static_assert(SAVED_WORDS <= 36, "some would be left out");
}

HOT struct context *bpf_enter_sample(void *program, uint64_t wanted)
{
    struct context *context = enter();
    if (!context)
        return NULL;
    uint64_t address;
    uint64_t mode;
    PROGRAM_WORD(address, SAVED_PC);
    PROGRAM_WORD(mode, SAVED_MODE);
    set_origin(context, address, SAVED_MODE_IS_USER(mode), 0);
    if (wanted & REGISTER_BITS)
        save_registers(context, program);
    return context;
}

HOT struct context *bpf_enter_tracepoint(void *program, uint64_t wanted)
{
    struct context *context = enter();
    if (!context)
        return NULL;
    if (wanted & BPF_WANTS_ORIGIN)
        set_origin(context, 0, false, 0);
    TAKE_FOUR(0);
    TAKE_FOUR(4);
    TAKE_FOUR(8);
    return context;
}

HOT struct context *bpf_enter_record(void *program, uint64_t wanted)
{
    (void)wanted;
    struct context *context = enter();
    if (context)
        __asm__ volatile("%0 = %1" : "=r"(context->operands[0]) : "r"(program));
    return context;
}

HOT struct context *bpf_enter_fentry(void *program, uint64_t wanted)
{
    struct context *context = enter();
    if (!context)
        return NULL;
    if (wanted & BPF_WANTS_ORIGIN)
        set_origin(context, (uint64_t)bpf_get_func_ip(program), false, (wanted & BPF_IS_RETURN) != 0);
#pragma clang loop unroll(full)
    for (uint64_t i = 0; i < FUNCTION_ARGUMENTS; i++)
        if (wanted >> i & 1)
            bpf_get_func_arg(program, i, bpf_real_word(&context->operands[i]));
    if (wanted >> RETURN_OPERAND & 1)
        bpf_get_func_ret(program, bpf_real_word(&context->operands[RETURN_OPERAND]));
    return context;
}

HOT int64_t bpf_keep_arguments(void *program)
{
    uint64_t cookie = (uint64_t)bpf_get_attach_cookie(program);
    uint64_t stack_pointer;
    PROGRAM_WORD(stack_pointer, SAVED_SP);
    struct kept_call *call = kept_add(cookie, stack_pointer);
    if (!call)
        return 0;
    PROGRAM_WORD(call->arguments[0], SAVED_ARGUMENT(0));
    PROGRAM_WORD(call->arguments[1], SAVED_ARGUMENT(1));
    PROGRAM_WORD(call->arguments[2], SAVED_ARGUMENT(2));
    PROGRAM_WORD(call->arguments[3], SAVED_ARGUMENT(3));
    PROGRAM_WORD(call->arguments[4], SAVED_ARGUMENT(4));
    PROGRAM_WORD(call->arguments[5], SAVED_ARGUMENT(5));
    kept_publish(call, cookie, stack_pointer);
    return 0;
}

static inline HOT bool take_kept_arguments(struct context *context, void *program)
{
    uint64_t stack_pointer;
    PROGRAM_WORD(stack_pointer, SAVED_SP);
    struct kept_call *call =
        kept_find((uint64_t)bpf_get_attach_cookie(program), stack_pointer - CALL_PUSHED_BYTES);
    if (!call)
        return false;
#pragma clang loop unroll(full)
    for (uint64_t i = 0; i < FUNCTION_ARGUMENTS; i++)
        context->operands[i] = call->arguments[i];
    kept_remove(call);
    return true;
}

HOT struct context *bpf_enter_kprobe(void *program, uint64_t wanted)
{
    struct context *context = enter();
    if (!context)
        return NULL;
    worker_of(context)->kprobe_runs++;
    if (wanted & BPF_WANTS_ORIGIN) {
        /* The helper knows only the starts of functions. */
        uint64_t address;
        uint64_t function = (uint64_t)bpf_get_func_ip(program);
        PROGRAM_WORD(address, SAVED_PC);
        set_origin(context, function ? function : address - BREAKPOINT_PC_OFFSET, false, 0);
        if (!CALL_PUSHED_BYTES && function && !(wanted & BPF_IS_RETURN))
            PROGRAM_WORD(origin_of(context)->link, SAVED_LINK);
    }
    if (wanted & REGISTER_BITS)
        save_registers(context, program);
    TAKE(RETURN_OPERAND, SAVED_RESULT);
    if (wanted & BPF_IS_RETURN) {
        if (!(wanted & ARGUMENT_BITS) || take_kept_arguments(context, program))
            return context;
        FETCH_AND_ADD(worker_of(context)->losses[LOSS_ENTRY_ROOM], 1);
        kernel_release(context);
        return NULL;
    }
    TAKE(0, SAVED_ARGUMENT(0));
    TAKE(1, SAVED_ARGUMENT(1));
    TAKE(2, SAVED_ARGUMENT(2));
    TAKE(3, SAVED_ARGUMENT(3));
    TAKE(4, SAVED_ARGUMENT(4));
    TAKE(5, SAVED_ARGUMENT(5));
    return context;
}

HOT struct context *bpf_enter_uprobe(void *program, uint64_t wanted)
{
    struct context *context = enter();
    if (!context)
        return NULL;
    hit_of(context)->fetched = (uint64_t)bpf_get_attach_cookie(program);
    save_registers(context, program);
    if (wanted & BPF_WANTS_ORIGIN)
        set_origin(context, 0, true, 0);
    return context;
}

HOT void bpf_note_probe(struct context *context, void *program, uint64_t is_kprobe)
{
    hit_of(context)->handler =
        is_kprobe ? (uint64_t)bpf_get_attach_cookie(program) >> KEPT_PROBE_SHIFT : (uint64_t)bpf_own_probe();
}

COLD void bpf_fetch_marker(struct context *context)
{
    const uint64_t *registers = context_registers(context);
    kernel_fetch_operands(context, kernel_find_site(hit_of(context)->fetched, registers[SAVED_PC]),
                          registers);
}

HOT uint64_t bpf_is_unfinished(struct context *context)
{
    return worker_of(context)->busy != EPOCH_IDLE;
}

COLD void bpf_abandon(struct context *context, uint64_t probe)
{
    error_raise(context, FAILURE_FATAL, "the handler took more steps than BPF allows; try --runtime=kmod");
    error_report(context, probe);
    hit_of(context)->nesting = 0;
    for (uint64_t lock = 0; lock < core_settings.lock_count; lock++)
        if ((uint64_t)long_load(LOCKS_OFFSET + lock * LOCK_BYTES) == context->worker)
            hit_unlock(lock);
    hit_publish(context);
    hit_leave(context);
}

HOT int64_t bpf_read_for_controller(void *program)
{
    uint64_t into;
    uint64_t address;
    uint64_t size;
    PROGRAM_WORD(into, 0);
    PROGRAM_WORD(address, 1);
    PROGRAM_WORD(size, 2);
    if (!size && address == READ_OWN_TASK) {
        long_store(into, bpf_get_current_task());
        return 0;
    }
    return bpf_probe_read_kernel(bpf_real(region_at(into)), bpf_bounded(size), address) != 0;
}
