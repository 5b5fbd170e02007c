/* The core's platform in a kernel module. Whatever needs the kernel's headers is in kmod/module. */
#include "runtime/core/by_words.h"
#include "runtime/core/embedded/embedded.h"
#include "runtime/core/process.h"
#include "runtime/kernel/image/claim.h"

#include "abi/module_interface.h"

/* Generated: calls the handler with this number. */
void script_dispatch(struct context *context, uint64_t handler);

HOT char *platform_region(void)
{
    return tscript_region;
}

_Static_assert(TSCRIPT_OWN_TASK == READ_OWN_TASK && (int)TSCRIPT_COUNTERS == MAX_COUNTERS &&
                   (int)TSCRIPT_OPERANDS == MAX_OPERANDS,
               "the two must agree");

void script_hit(const struct tscript_hit *hit, uint64_t cpu)
{
    offset_t worker;
    uint64_t claim = kernel_claim(cpu, &worker);
    if (!claim)
        return;
    struct context *context = tscript_context(claim - 1);
    const uint64_t *registers = hit->registers;
    context->worker = worker;
    context->site = NULL;
    context->bad_operands = 0;
    struct origin *origin = origin_of(context);
    origin->address = hit->address;
    origin->is_user = registers && SAVED_MODE_IS_USER(registers[SAVED_MODE]);
    origin->own_frames = 0;
    origin->link = !CALL_PUSHED_BYTES && registers && hit->is_entry ? registers[SAVED_LINK] : 0;
    origin->registers = registers;
    hit_of(context)->call_registers = 0;
    hit_of(context)->handler = hit->handler;
    if (registers)
        copy_words(context_registers(context), registers, SAVED_WORDS);
    if (hit->site)
        kernel_fetch_operands(context, hit->site, context_registers(context));
    else if (hit->operands)
        copy_words(context->operands, hit->operands, MAX_OPERANDS);
    script_dispatch(context, hit->handler);
    if (hit->verdict)
        *hit->verdict = context->operands[RETURN_OPERAND];
    kernel_release(context);
}

/* Only a marker has a site, and only its handler runs where the kernel may sleep. */
HOT bool platform_read(struct context *context, uint64_t space, void *into, uint64_t address, uint64_t size)
{
    return tscript_read(space == SPACE_KERNEL, context->site != NULL, into, address, size);
}

static inline HOT bool load_word(struct context *context, uint64_t space, uint64_t address, uint64_t *value)
{
    return platform_read(context, space, value, address, sizeof *value);
}

int64_t platform_read_text(struct context *context, uint64_t space, char *into, uint64_t address,
                           uint64_t limit)
{
    return read_text_by_words(load_word, context, space, into, address, limit);
}

HOT void platform_give_way(struct context *context)
{
    (void)context;
    tscript_nap();
}

#define FACT(name, fact)                                \
    HOT int64_t builtin_##name(struct context *context) \
    {                                                   \
        (void)context;                                  \
        return tscript_fact(fact);                      \
    }

FACT(pid, TSCRIPT_PID)
FACT(tid, TSCRIPT_TID)
FACT(ppid, TSCRIPT_PPID)
FACT(uid, TSCRIPT_UID)
FACT(gid, TSCRIPT_GID)
FACT(cpu, TSCRIPT_CPU)
FACT(task_current, TSCRIPT_TASK)
FACT(wall_clock, TSCRIPT_WALL_CLOCK)
FACT(steady_clock, TSCRIPT_STEADY_CLOCK)

void builtin_execname(struct context *context, struct string *result)
{
    (void)context;
    string_set_text(result, (const char *)tscript_fact(TSCRIPT_NAME), TASK_NAME_BYTES - 1);
}

HOT int64_t builtin_effective_id(struct context *context, int64_t of_group)
{
    (void)context;
    return tscript_fact(of_group ? TSCRIPT_EGID : TSCRIPT_EUID);
}

bool platform_user_registers(struct context *context, uint64_t *into)
{
    /* After a tail call, those of the hit are no longer the thread's. */
    const void *registers =
        context->site ? context_registers(context) : (const void *)tscript_fact(TSCRIPT_USER_REGISTERS);
    if (registers)
        copy_words(into, registers, SAVED_WORDS);
    return registers;
}

bool platform_write(struct context *context, uint64_t address, const void *from, uint64_t size)
{
    (void)context;
    return tscript_write(address, from, size);
}

uint64_t platform_kernel_stack(struct context *context, uint64_t *into, uint64_t most)
{
    return tscript_stack(origin_of(context)->registers, into, most);
}

bool platform_read_counter(struct context *context, uint64_t counter, uint64_t *into)
{
    (void)context;
    return tscript_read_counter(counter, into);
}

int64_t builtin_arguments(struct context *context, int64_t wants_end)
{
    (void)context;
    return tscript_fact(wants_end ? TSCRIPT_ARGUMENTS_END : TSCRIPT_ARGUMENTS_START);
}

/* ---- Under -g ---- */

void platform_call_c(struct context *context, struct tscript_call *call, tscript_c_function *function)
{
    (void)function;
    const struct origin *origin = origin_of(context);
    call->user_mode_p = origin->is_user;
    call->kregs = origin->is_user ? NULL : (struct pt_regs *)origin->registers;
    call->uregs = (struct pt_regs *)tscript_fact(TSCRIPT_USER_REGISTERS);
    tscript_embedded(call);
}

int64_t builtin_set_register(struct context *context, int64_t number, int64_t value)
{
    uint64_t *registers = (uint64_t *)origin_of(context)->registers;
    if (registers && (uint64_t)number < SAVED_WORDS)
        registers[number] = context_registers(context)[number] = (uint64_t)value;
    else
        error_raise(context, FAILURE_ERROR, "this probe has no registers to change");
    return value;
}

HOT int64_t builtin_task_flags(struct context *context, int64_t offset)
{
    return *(const uint32_t *)(builtin_task_current(context) + offset);
}

int64_t builtin_set_operand(struct context *context, int64_t number, int64_t value)
{
    uint64_t *call = (uint64_t *)hit_of(context)->call_registers;
    bool is_result = number == RETURN_OPERAND;
    if (!is_result && (uint64_t)number >= REGISTER_ARGUMENTS) {
        error_raise_number(context, "cannot change argument ", 'd', number + 1);
        return value;
    }
    if (!context->site)
        context->operands[number] = (uint64_t)value;
    if (call && is_result)
        call[SAVED_RESULT] = (uint64_t)value;
    else if (call)
        system_call_set_argument(call, (uint64_t)number, (uint64_t)value);
    else if (origin_of(context)->registers || !is_result)
        builtin_set_register(context, is_result ? SAVED_RESULT : (int64_t)SAVED_ARGUMENT(number), value);
    return value;
}

int64_t builtin_raise(struct context *context, int64_t signal)
{
    (void)context;
    return tscript_raise((uint64_t)signal);
}
