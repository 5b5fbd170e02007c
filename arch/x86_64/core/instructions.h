/* arch/core.h says what these do. */
#pragma once

#include <cpuid.h>
#include <stdbool.h>
#include <stdint.h>

/* With five-level paging, user addresses go higher, but only for programs that ask. */
#define USER_ADDRESS_END (UINT64_C(1) << 47)
#define CPU_TICKS_CLOCK_SOURCE "tsc"
#define MARKER_SITE_CODE "nop; nopl 0(%%rax)"

#define ALIGNED_SYMBOL(name) (name)

/* A tail call would restore the registers first, its own arguments among them. */
#define TRAMPOLINE_ENTRY(name, function, self)                                      \
    __attribute__((no_caller_saved_registers, disable_tail_calls)) void name(void); \
    void name(void)                                                                 \
    {                                                                               \
        void *block;                                                                \
        __asm__ volatile("movq %%gs:%c1, %0" : "=r"(block) : "i"(self));            \
        function(block);                                                            \
    }

static inline void cpu_pause(void)
{
    __builtin_ia32_pause();
}

static inline void cpu_prefetch_for_writing(const void *address)
{
    __asm__ volatile("prefetchw %0" : : "m"(*(const char *)address));
}

static inline int64_t cpu_system_call(int64_t number, uint64_t first, uint64_t second, uint64_t third,
                                      uint64_t fourth, uint64_t fifth, uint64_t sixth)
{
    register uint64_t r10 __asm__("r10") = fourth;
    register uint64_t r8 __asm__("r8") = fifth;
    register uint64_t r9 __asm__("r9") = sixth;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(first), "S"(second), "d"(third), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return number;
}

/* The nop holds the address at which the supervisor resumes a thread that faults. */
static inline __attribute__((always_inline)) bool guarded_load(uint64_t address, uint64_t *value)
{
    typedef uint64_t __attribute__((may_alias, aligned(1))) any_word;
    uint64_t word;
    __asm__ volatile goto("movq %1, %0\n\tnopl %l2(%%rip)"
                          : "=r"(word)
                          : "m"(*(const any_word *)address)
                          :
                          : failed);
    *value = word;
    return true;
failed:
    return false;
}

/* LLVM would not fold an atomic or volatile load into the comparison. */
static inline __attribute__((always_inline)) bool acquire_if_equal(const uint64_t *place, uint64_t value)
{
    __asm__ volatile("" ::: "memory");
    if (*place != value)
        return false;
    __asm__ volatile("" ::: "memory");
    return true;
}

static inline __attribute__((always_inline)) void *cpu_thread_block(uint64_t self)
{
    void *block;
    __asm__("movq %%gs:%1, %0" : "=r"(block) : "m"(*(const uint64_t *)self));
    return block;
}

static inline uint64_t cpu_thread_pointer(void)
{
    uint64_t base;
    __asm__("rdfsbase %0" : "=r"(base));
    return base;
}

static inline uint64_t cpu_ticks(void)
{
    return __builtin_ia32_rdtsc();
}

/* For its vDSO, Linux keeps the CPU's number both in a register and as the limit of a segment. Way 1 is the
 * instruction that reads the register, which is quicker. */
static inline int64_t cpu_number(int64_t way)
{
    enum {
        CPU_SEGMENT = 0x7b,
        CPU_MASK = 0xfff,
    };
    uint64_t value = 0;
    if (way)
        __asm__ volatile("rdpid %0" : "=r"(value));
    else
        __asm__ volatile("lsl %k1, %k0" : "+r"(value) : "r"(CPU_SEGMENT) : "cc");
    return (int64_t)(value & CPU_MASK);
}

static inline int64_t cpu_number_way(void)
{
    enum {
        EXTENDED_FEATURES = 7
    };
    unsigned eax, ebx, ecx, edx;
    return __get_cpuid_count(EXTENDED_FEATURES, 0, &eax, &ebx, &ecx, &edx) && ecx & bit_RDPID;
}
