/* The machine's Core part: what the freestanding code in images needs that C cannot say. Each image is built
 * for one machine, and gets that machine's arch/MACHINE/core/ and arch/MACHINE/image/. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* ---- core/numbers.h ----
 *
 *   SAVED_WORDS                 how many saved registers (see arch/arch.h) a context has
 *   SAVED_PC, SAVED_SP, SAVED_FRAME_POINTER, SAVED_RESULT
 *   SAVED_LINK                  where the innermost frame may have its return address
 *   SAVED_MODE                  the word that SAVED_MODE_IS_USER(word) asks
 *   SAVED_ARGUMENT(number)      a function's argument, from 0 and below REGISTER_ARGUMENTS
 *   STACK_ARGUMENTS_OFFSET      from the stack pointer at a function's entry to its further arguments
 *   CALL_PUSHED_BYTES           by which a call lowers the stack pointer
 *   SAVED_GOROUTINE             where Go's code has its goroutine
 *   GOROUTINE_FROM_THREAD       from the thread pointer to where a Go program also keeps that
 *   THREAD_MODULES_AT           from it to where glibc lists each module's thread-local variables
 *   MUSL_THREAD_MODULES_AT      and to where musl does
 *   THREAD_DISTANCE_LIMIT       below this, such a variable's descriptor has a distance and no address
 *   THREAD_RECORD_REACH         how far below the thread pointer the result of pthread_self() can lie
 *   SAVED_GO_ARGUMENT(number)   as SAVED_ARGUMENT, in Go, and below GO_REGISTER_ARGUMENTS
 *   BREAKPOINT_PC_OFFSET        from a kprobe's address to the pc that its handler sees
 *   SMALLEST_PAGE_BYTES         bytes within one such aligned span can all be read, or none can
 *   SYSCALL_TABLE               the file with the system calls
 *   SYSCALL_32_BIT_PREFIX       names a call that was made by the 32-bit convention
 *   ARCH_O_*, ARCH_MAP_FLAGS    those flags of open() and mmap() that differ among machines
 *
 * Code that only names another machine's system calls and flags is given that one's file in FOREIGN_NUMBERS.
 */
#if defined(FOREIGN_NUMBERS)
#include FOREIGN_NUMBERS
#elif defined(__x86_64__) || defined(BPF_FOR_X86_64)
#include "arch/x86_64/core/numbers.h"
#elif defined(__aarch64__) || defined(BPF_FOR_ARM64)
#include "arch/arm64/core/numbers.h"
#else
#error "tscript has no Core part for this machine"
#endif

/* ---- image/, which also has builtin_named_register() ---- */

struct context;
struct stack_window;

struct unwind_frame {
    struct stack_window *window; /* see runtime/core/stacks/window.h */
    uint64_t pc, sp, frame_pointer;
    uint64_t link; /* known only in a frame that was interrupted, and 0 in the others */
    bool has_failed;
    bool is_sp_guessed;  /* the last step followed a frame pointer, which may not show where its frame ends */
    bool is_interrupted; /* so the pc is not a return address, which may lie past its function */
};

/* Makes it its caller's frame, by a rule of the Description's unwind_rule(). The outermost gets a pc of 0. */
void unwind_step(struct context *context, struct unwind_frame *frame, uint64_t rule);
/* For a site on a jump. `condition` is that of its struct function_exit. */
bool branch_is_taken(const uint64_t *registers, uint64_t condition);
/* These two give the same at a function's entry and at its exits: a hash of the registers that a C function
 * must keep, and where the call returns to, or 0. */
uint64_t call_kept_registers(const uint64_t *registers);
uint64_t call_return_address(struct context *context);
/* Reads the current system call's arguments into the first operands, from its struct pt_regs at this address
 * in the kernel. Returns its number. */
uint64_t system_call_read(struct context *context, uint64_t address);
/* Changes one of those arguments, from 0, before the call is made. Only a module can reach `registers`. */
void system_call_set_argument(uint64_t *registers, uint64_t number, uint64_t value);

/* ---- core/instructions.h, which BPF code goes without ---- */
#ifndef __bpf__

/* Tells the processor that this is a loop that waits. */
static inline void cpu_pause(void);
static inline void cpu_prefetch_for_writing(const void *address);

/* The system calls' numbers, as CALL_getpid and so on */
#define SYSCALL(number, name, kinds, names) CALL_##name = (number),
enum {
#include SYSCALL_TABLE
};
#undef SYSCALL

/* The result, or minus the error */
static inline int64_t cpu_system_call(int64_t number, uint64_t first, uint64_t second, uint64_t third,
                                      uint64_t fourth, uint64_t fifth, uint64_t sixth);

/* Loads a word from any address. If that faults, the supervisor uses fault_fail_load() to make it return
 * false. */
static inline bool guarded_load(uint64_t address, uint64_t *value);

/* The same as `LOAD_ACQUIRE(*place) == value`, where that is the slower. It need not acquire if it is false.
 */
static inline bool acquire_if_equal(const uint64_t *place, uint64_t value);

/* The calling thread's block, which has its own address at offset `self`. */
static inline void *cpu_thread_block(uint64_t self);
/* The C library's pointer to the thread. Only where thread_block_can_be_borrowed() says so. */
static inline uint64_t cpu_thread_pointer(void);

/* A counter that rises at a steady rate, and is the same on all CPUs where the kernel's clock source is
 * CPU_TICKS_CLOCK_SOURCE. */
static inline uint64_t cpu_ticks(void);
/* The number of the CPU that runs this, without a system call. `way` is what cpu_number_way() has said on the
 * same machine. 0 works on all. It is -1 where no instruction tells. */
static inline int64_t cpu_number(int64_t way);
static inline int64_t cpu_number_way(void);

/* The machine also defines:
 *
 *   USER_ADDRESS_END          where the addresses of an ordinary process end
 *   CPU_TICKS_CLOCK_SOURCE    the name of the kernel's clock source that counts cpu_ticks()
 *   ALIGNED_SYMBOL(name)      the address of an array that starts on a page, where that is the quicker to
 * make MARKER_SITE_CODE          assembly that does nothing, and is wide enough for a jump
 *   TRAMPOLINE_ENTRY(name, function, self)
 *                             defines `name`, which a trampoline can call as it does a handler. It calls
 *                             function(block), where `block` is the word at offset `self` of the thread's
 * block.
 */
#if defined(__x86_64__)
#include "arch/x86_64/core/instructions.h"
#else
#include "arch/arm64/core/instructions.h"
#endif

#endif
