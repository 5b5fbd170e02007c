/* Changing the target, under -g. */
#include "abi/kernel.h"
#include "runtime/inprocess/agent/agent.h"

/* The kernel does the write, so that a bad address is an error and no fault. */
bool platform_write(struct context *context, uint64_t address, const void *from, uint64_t size)
{
    uint64_t local[] = {(uint64_t)from, size};
    uint64_t remote[] = {address, size};
    register uint64_t fourth __asm__("r10") = (uint64_t)remote;
    register uint64_t fifth __asm__("r8") = 1;
    register uint64_t sixth __asm__("r9") = 0;
    uint64_t result = __NR_process_vm_writev;
    __asm__ volatile("syscall"
                     : "+a"(result)
                     : "D"(system_call(__NR_getpid, 0, 0, 0, 0)), "S"(local), "d"(1), "r"(fourth), "r"(fifth),
                       "r"(sixth)
                     : "rcx", "r11", "memory");
    (void)context;
    return result == size;
}

/* The site loads its registers again afterwards. */
int64_t builtin_set_register(struct context *context, int64_t number, int64_t value)
{
    context_registers(context)[(uint64_t)number % PT_REGS_WORDS] = (uint64_t)value;
    return value;
}

bool platform_user_registers(struct context *context, uint64_t *into)
{
    copy_words(into, context_registers(context), PT_REGS_WORDS);
    return true;
}
