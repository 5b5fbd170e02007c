/* Signal frames: those that we make, and those of the kernel's that we look for. */
#include <elf.h>
#include <signal.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/user.h>

#include "arch/arm64/threads/layout.h"

/* The first of a frame's records starts with its kind and size. */
#define VECTORS_HEADER ((uint64_t)sizeof(struct fpsimd_context) << 32 | FPSIMD_MAGIC)
#define WORD_OF(field) ((sizeof(siginfo_t) + offsetof(ucontext_t, field)) / sizeof(uint64_t))

_Static_assert(WORD_OF(uc_stack.ss_flags) == FRAME_STACK_FLAGS && WORD_OF(uc_sigmask) == FRAME_MASK &&
                   WORD_OF(uc_mcontext.regs) == FRAME_X0 &&
                   WORD_OF(uc_mcontext.__reserved) == FRAME_VECTORS &&
                   FRAME_VECTORS + sizeof(struct fpsimd_context) / sizeof(uint64_t) < FRAME_WORDS,
               "the assembly relies on these");

/* A goroutine's record starts with the bounds of its stack, which is small and has no guard page. */
static bool overflows_goroutine(pid_t tid, const struct registers *registers, uint64_t address)
{
    uint64_t goroutine = registers->words[SAVED_X28];
    uint64_t low = 0;
    uint64_t high = 0;
    return thread_request(PTRACE_PEEKDATA, tid, goroutine, (uint64_t)&low) && address < low &&
           low < registers_sp(registers) &&
           thread_request(PTRACE_PEEKDATA, tid, goroutine + sizeof low, (uint64_t)&high) &&
           registers_sp(registers) <= high;
}

struct stub_frame stub_frame_for(pid_t tid, const struct registers *registers, uint64_t mask)
{
    struct stub_frame frame = {
        .scratch = ((registers_sp(registers) - BELOW_STACK_BYTES) & -(uint64_t)STACK_ALIGNMENT) -
                   STUB_SCRATCH_BYTES};
    frame.address = frame.scratch - FRAME_WORDS * sizeof(uint64_t);
    frame.size = overflows_goroutine(tid, registers, frame.address) ? 0 : frame.scratch - frame.address;
    uint64_t *words = frame.words;
    struct user_fpsimd_struct state = {0};
    thread_get_set(tid, NT_PRFPREG, &state, sizeof state);
    struct fpsimd_context vectors = {{FPSIMD_MAGIC, sizeof vectors}, state.fpsr, state.fpcr, {0}};
    memcpy(vectors.vregs, state.vregs, sizeof vectors.vregs);
    /* The kernel ignores an alternate stack whose flags make no sense, and so keeps the present one. */
    words[FRAME_STACK_FLAGS] = SS_ONSTACK | SS_DISABLE;
    words[FRAME_MASK] = mask;
    memcpy(words + FRAME_X0, registers->words, REGISTERS_BYTES);
    memcpy(words + FRAME_VECTORS, &vectors, sizeof vectors);
    return frame;
}

/* A handler has its return address in x30. */
bool signal_frame_find(const uint64_t *words, size_t count, size_t *next, struct signal_frame *frame)
{
    for (size_t at = *next < FRAME_VECTORS ? FRAME_VECTORS : *next; at < count; at++) {
        if (words[at] == VECTORS_HEADER) {
            size_t saved = at - FRAME_VECTORS + FRAME_X0;
            *frame = (struct signal_frame){saved + SAVED_PROGRAM_COUNTER, words[saved + SAVED_STACK_POINTER],
                                           SIZE_MAX};
            *next = at + 1;
            return true;
        }
    }
    return false;
}
