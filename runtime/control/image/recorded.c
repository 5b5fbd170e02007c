/* The builtins of a replay, whose handlers all run in the controller. */
#include "abi/recorded.h"

#include "runtime/core/builtins.h"
#include "runtime/core/context/syscalls.h"

int64_t builtin_recorded_long(struct context *context, int64_t place);
void builtin_recorded_string(struct context *context, struct string *result, int64_t place);
int64_t builtin_recorded_call(struct context *context, int64_t has_returned);
void builtin_recorded_call_name(struct context *context, struct string *result, int64_t number);

static struct recorded_value value_at(struct context *context, int64_t place)
{
    const struct recorded_value *row = ((struct control_context *)context)->recorded;
    return row ? row[place] : (struct recorded_value){0, NULL};
}

int64_t builtin_recorded_long(struct context *context, int64_t place)
{
    return value_at(context, place).number;
}

void builtin_recorded_string(struct context *context, struct string *result, int64_t place)
{
    struct recorded_value value = value_at(context, place);
    if (value.text && (uint64_t)value.number > core_settings.string_limit)
        STORE_UNORDERED(region_header()->truncated, true);
    string_set_text(result, value.text ? value.text : "", UINT64_MAX);
}

/* Stands in for builtin_syscall_take(). Until then, the second operand is the call's number, as it is live.
 */
int64_t builtin_recorded_call(struct context *context, int64_t has_returned)
{
    (void)has_returned;
    context->operands[1] = context->operands[SYSCALL_REGISTERS_OPERAND];
    return (int64_t)context->operands[SYSCALL_NUMBER_OPERAND];
}

/* The trace may be from a machine with other calls. */
void builtin_recorded_call_name(struct context *context, struct string *result, int64_t number)
{
    if (number == SYSCALL_LIMIT - 1)
        builtin_recorded_string(context, result, FACT_SHORT_NAME);
    else
        builtin_syscall_name(context, result, number);
}
