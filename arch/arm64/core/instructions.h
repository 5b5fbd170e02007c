/* arch/core.h says what these do. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* With 52-bit addressing, user addresses go higher, but only for programs that ask. */
#define USER_ADDRESS_END (UINT64_C(1) << 48)
#define CPU_TICKS_CLOCK_SOURCE "arch_sys_counter"
#define MARKER_SITE_CODE "nop"

/* A trampoline saves all that the agent's functions can change, and passes the block. */
#define TRAMPOLINE_ENTRY(name, function, self) \
    void name(void *block);                    \
    void name(void *block)                     \
    {                                          \
        function(block);                       \
    }

#define ALIGNED_SYMBOL(name)                        \
    ({                                              \
        char *address;                              \
        __asm__("adrp %0, " #name : "=r"(address)); \
        address;                                    \
    })

static inline void cpu_pause(void)
{
    __asm__ volatile("yield");
}

static inline void cpu_prefetch_for_writing(const void *address)
{
    __builtin_prefetch(address, 1);
}

static inline int64_t cpu_system_call(int64_t number, uint64_t first, uint64_t second, uint64_t third,
                                      uint64_t fourth, uint64_t fifth, uint64_t sixth)
{
    register uint64_t x0 __asm__("x0") = first;
    register uint64_t x1 __asm__("x1") = second;
    register uint64_t x2 __asm__("x2") = third;
    register uint64_t x3 __asm__("x3") = fourth;
    register uint64_t x4 __asm__("x4") = fifth;
    register uint64_t x5 __asm__("x5") = sixth;
    register int64_t x8 __asm__("x8") = number;
    __asm__ volatile("svc #0" : "+r"(x0) : "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5), "r"(x8) : "memory");
    return (int64_t)x0;
}

/* The `adr` changes nothing. It holds the address at which the supervisor resumes a thread that faults. */
static inline __attribute__((always_inline)) bool guarded_load(uint64_t address, uint64_t *value)
{
    typedef uint64_t __attribute__((may_alias, aligned(1))) any_word;
    uint64_t word;
    __asm__ volatile goto("ldr %0, %1\n\tadr xzr, %l2"
                          : "=r"(word)
                          : "Q"(*(const any_word *)address)
                          :
                          : failed);
    *value = word;
    return true;
failed:
    return false;
}

/* A bet wins only on a value that the thread has acquired before. */
static inline __attribute__((always_inline)) bool acquire_if_equal(const uint64_t *place, uint64_t value)
{
    return __atomic_load_n(place, __ATOMIC_RELAXED) == value;
}

/* A trampoline lends the agent x15 for the length of a hit. */
static inline __attribute__((always_inline)) void *cpu_thread_block(uint64_t self)
{
    (void)self;
    void *block;
    __asm__("mov %0, x15" : "=r"(block));
    return block;
}

static inline uint64_t cpu_thread_pointer(void)
{
    uint64_t pointer;
    __asm__ volatile("mrs %0, tpidr_el0" : "=r"(pointer));
    return pointer;
}

/* Without the barrier, the processor may read the counter ahead of earlier instructions. */
static inline uint64_t cpu_ticks(void)
{
    uint64_t ticks;
    __asm__ volatile("isb\n\tmrs %0, cntvct_el0" : "=r"(ticks));
    return ticks;
}

static inline int64_t cpu_number(int64_t way)
{
    (void)way;
    return -1;
}

static inline int64_t cpu_number_way(void)
{
    return 0;
}
