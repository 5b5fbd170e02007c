/* Changing the target, under -g. */
#include "abi/kernel.h"
#include "runtime/core/embedded/embedded.h"
#include "runtime/inprocess/agent/agent.h"

bool platform_write(struct context *context, uint64_t address, const void *from, uint64_t size)
{
    return AGENT_ASK(context, REQUEST_WRITE, address, (uint64_t)from, size);
}

/* The site loads its registers again afterwards. */
int64_t builtin_set_register(struct context *context, int64_t number, int64_t value)
{
    context_registers(context)[(uint64_t)number % SAVED_WORDS] = (uint64_t)value;
    return value;
}

int64_t builtin_set_operand(struct context *context, int64_t number, int64_t value)
{
    if ((uint64_t)number < REGISTER_ARGUMENTS)
        return builtin_set_register(context, (int64_t)SAVED_ARGUMENT(number), value);
    error_raise_number(context, "cannot change argument ", 'd', number + 1);
    return value;
}

void platform_call_c(struct context *context, struct tscript_call *call, tscript_c_function *function)
{
    (void)context;
    function(call);
}

uint64_t platform_thread_pointer(struct context *context)
{
    (void)context;
    return region_header()->thread_pointer_way ? cpu_thread_pointer() : 0;
}

bool platform_user_registers(struct context *context, uint64_t *into)
{
    copy_words(into, context_registers(context), SAVED_WORDS);
    return true;
}
