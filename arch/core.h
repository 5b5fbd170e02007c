/* The machine's Core part: what the freestanding code in images needs that C cannot say. Each image is built
 * for one machine, whose arch/MACHINE/core/instructions.h defines all that is declared here. BPF code runs on
 * any machine, and has none of it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#ifndef __bpf__

/* Tells the processor that this is a loop that waits. */
static inline void cpu_pause(void);
static inline void cpu_prefetch_for_writing(const void *address);

/* The result, or minus the error. `number` is one of the machine's __NR_ names, which come with this header.
 */
static inline int64_t cpu_system_call(int64_t number, uint64_t first, uint64_t second, uint64_t third,
                                      uint64_t fourth, uint64_t fifth, uint64_t sixth);

/* Loads a word from any address. If that faults, the supervisor uses fault_fail_load() to make it return
 * false. */
static inline bool guarded_load(uint64_t address, uint64_t *value);

/* A counter that rises at a steady rate, and is the same on all CPUs where the kernel's clock source is
 * CPU_TICKS_CLOCK_SOURCE. */
static inline uint64_t cpu_ticks(void);
/* The number of the CPU that runs this, without a system call. `way` is what cpu_number_way() has said on the
 * same machine. 0 works on all. */
static inline uint64_t cpu_number(int64_t way);
static inline int64_t cpu_number_way(void);

/* The machine also defines:
 *
 *   SMALLEST_PAGE_BYTES       bytes within one such aligned span can all be read, or none can
 *   USER_ADDRESS_END          where the addresses of an ordinary process end
 *   CPU_TICKS_CLOCK_SOURCE    the name of the kernel's clock source that counts cpu_ticks()
 *   TRAMPOLINE_ENTRY(name, function, self)
 *                             defines `name`, which a trampoline can call as it does a handler. It calls
 *                             function(block), where `block` is the word at offset `self` of the thread's
 * block.
 */
#if defined(__x86_64__)
#include "arch/x86_64/core/instructions.h"
#else
#error "tscript has no Core part for this machine"
#endif

#endif
