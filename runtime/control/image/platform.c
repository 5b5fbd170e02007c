/* The core's platform for handlers that run in the controller. Context functions describe tscript itself,
 * except in a process probe. */
#include "abi/inprocess/agent.h"
#include "abi/recorded.h"
#include "runtime/core/builtins.h"
#include "runtime/core/by_words.h"
#include "runtime/core/embedded/embedded.h"
#include "runtime/core/native.h"
#include "runtime/core/process.h"

enum {
    GET_NAME = 16
};

HOT char *platform_region(void)
{
    return region;
}

bool platform_wait_for_lock(struct context *context, offset_t lock, uint64_t attempt)
{
    (void)lock;
    struct control_context *control = (struct control_context *)context;
    return control->wait(control, attempt);
}

void platform_emit(struct context *context, const struct record *record)
{
    struct control_context *control = (struct control_context *)context;
    control->emit(control, record);
}

void platform_call_c(struct context *context, struct tscript_call *call, tscript_c_function *function)
{
    struct control_context *control = (struct control_context *)context;
    if (function)
        function(call);
    else if (!control->call_module(control, call))
        error_raise(context, FAILURE_FATAL, "the module cannot run the script's C");
}

bool platform_wait_for_room(struct context *context)
{
    (void)context;
    return false;
}

HOT bool platform_catch_up(void)
{
    return true;
}

/* Outside a process probe, every user address is a bad one. */
bool platform_read(struct context *context, uint64_t space, void *into, uint64_t address, uint64_t size)
{
    struct control_context *control = (struct control_context *)context;
    if (control->read_recorded)
        return control->read_recorded(control, into, address, size);
    if (space == SPACE_KERNEL)
        return control->read_kernel(control, into, address, size);
    return control->subject && control->read_user(control, into, address, size);
}

static inline HOT bool load_word(struct context *context, uint64_t space, uint64_t address, uint64_t *value)
{
    return platform_read(context, space, value, address, sizeof *value);
}

HOT void platform_note_failed_read(struct context *context, uint64_t address, uint64_t size)
{
    (void)context, (void)address, (void)size;
}

HOT enum shortcut platform_try_user_string(struct context *context, struct string *into, uint64_t address,
                                           uint64_t limit)
{
    (void)context, (void)into, (void)address, (void)limit;
    return SHORTCUT_NONE;
}

int64_t platform_read_text(struct context *context, uint64_t space, char *into, uint64_t address,
                           uint64_t limit)
{
    return read_text_by_words(load_word, context, space, into, address, limit);
}

int64_t builtin_pid(struct context *context)
{
    const struct subject *subject = ((struct control_context *)context)->subject;
    return subject ? subject->pid : system_call(CALL_getpid, 0, 0, 0, 0);
}

int64_t builtin_tid(struct context *context)
{
    const struct subject *subject = ((struct control_context *)context)->subject;
    return subject ? subject->tid : builtin_pid(context);
}

int64_t builtin_arguments(struct context *context, int64_t wants_end)
{
    const struct subject *subject = ((struct control_context *)context)->subject;
    if (!subject)
        return 0;
    return (int64_t)(wants_end ? subject->arguments_end : subject->arguments_start);
}

void builtin_execname(struct context *context, struct string *result)
{
    const struct subject *subject = ((struct control_context *)context)->subject;
    char name[AGENT_NAME_BYTES] = {0};
    if (!subject)
        system_call(CALL_prctl, GET_NAME, (uint64_t)name, 0, 0);
    string_set_text(result, subject ? subject->name : name, sizeof name);
}

int64_t builtin_wall_clock(struct context *context)
{
    (void)context;
    struct kernel_time now = {0};
    system_call(CALL_clock_gettime, CLOCK_WALL, (uint64_t)&now, 0, 0);
    return nanoseconds_of(&now);
}

int64_t builtin_steady_clock(struct context *context)
{
    const struct recorded_value *recorded = ((struct control_context *)context)->recorded;
    struct kernel_time now = {0};
    if (!recorded)
        system_call(CALL_clock_gettime, CLOCK_STEADY, (uint64_t)&now, 0, 0);
    return (recorded ? recorded[FACT_TIME].number : nanoseconds_of(&now)) -
           region_header()->clocks.controller_lead;
}
