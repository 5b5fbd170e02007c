/* Reading the struct pt_regs with which the current thread has made its system call. That cannot fail. Only
 * for the kernel runtimes. */
#pragma once

#include "runtime/core/core.h"

#ifdef __bpf__

/* BPF may load from a pointer whose type the verifier knows, which saves a helper's copy. It must be used at
 * once, with constant offsets. */
uint64_t platform_call_registers(uint64_t address);
#define CALL_REGISTER(into, registers, word, bits) \
    __asm__ volatile("%0 = *(u" #bits " *)(%1 + %2)" : "=r"(into) : "r"(registers), "i"((word) * 8))

#else

static inline uint64_t platform_call_registers(uint64_t address)
{
    return address;
}

#define CALL_REGISTER(into, registers, word, bits) \
    ((into) = *(const uint##bits##_t *)((const uint64_t *)(registers) + (word)))

#endif
