/* Reading the struct pt_regs with which the current thread has made its system call. That cannot fail. Only
 * for the kernel runtimes. */
#pragma once

#include "runtime/core/core.h"

#ifdef __bpf__

/* BPF may load from a pointer whose type the verifier knows, which saves a helper's copy. It must be used at
 * once, with constant offsets. */
uint64_t platform_call_registers(uint64_t address);
uint64_t platform_call_word(uint64_t registers, uint64_t word, uint64_t bits);

#else

static inline uint64_t platform_call_registers(uint64_t address)
{
    return address;
}

/* `bits` is 32 or 64. */
static inline uint64_t platform_call_word(uint64_t registers, uint64_t word, uint64_t bits)
{
    const void *place = (const uint64_t *)registers + word;
    return bits == 32 ? *(const uint32_t *)place : *(const uint64_t *)place;
}

#endif
