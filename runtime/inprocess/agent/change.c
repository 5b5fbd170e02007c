/* Changing the target, under -g. */
#include "abi/kernel.h"
#include "runtime/inprocess/agent/agent.h"

/* The kernel does the write, so that a bad address is an error and no fault. */
bool platform_write(struct context *context, uint64_t address, const void *from, uint64_t size)
{
    uint64_t local[] = {(uint64_t)from, size};
    uint64_t remote[] = {address, size};
    uint64_t pid = (uint64_t)system_call(__NR_getpid, 0, 0, 0, 0);
    (void)context;
    return cpu_system_call(__NR_process_vm_writev, pid, (uint64_t)local, 1, (uint64_t)remote, 1, 0) ==
           (int64_t)size;
}

/* The site loads its registers again afterwards. */
int64_t builtin_set_register(struct context *context, int64_t number, int64_t value)
{
    context_registers(context)[(uint64_t)number % SAVED_WORDS] = (uint64_t)value;
    return value;
}

bool platform_user_registers(struct context *context, uint64_t *into)
{
    copy_words(into, context_registers(context), SAVED_WORDS);
    return true;
}
