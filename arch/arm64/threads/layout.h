/* What the words of a `struct registers` are, and the numbers that the stub and the sequel share with C. */
#pragma once

/* No instruction can jump and leave every register as it was, but rt_sigreturn can. So the stub ends with
 * that, and its stack pointer is at a *return frame*, which is a signal's as far as the kernel reads it.
 * These are its words. */
#define FRAME_STACK_FLAGS 19
#define FRAME_MASK 21
#define FRAME_X0 39
#define FRAME_VECTORS 74
#define FRAME_WORDS 142

/* Go keeps a frame pointer so far below the stack pointer. */
#define BELOW_STACK_BYTES 16

/* The words of a sequel's frame. Its data follows them. */
#define SEQUEL_DONE 0
#define SEQUEL_EXPECTED 1
#define SEQUEL_PC 2
#define SEQUEL_FLAGS 3
#define SEQUEL_NUMBER 5
#define SEQUEL_ORIGINAL 6
#define SEQUEL_SECOND 12
#define SEQUEL_WORDS 18
#define SEQUEL_DEPTH (8 * SEQUEL_WORDS + 160 + BELOW_STACK_BYTES)
/* No system call returns this. */
#define SEQUEL_NO_RESULT (-4096)

#ifndef __ASSEMBLER__

#include "arch/arm64/registers.h"
#include "arch/threads.h"

/* After those that ptrace gives. call_state.c explains them. */
enum {
    WORD_CALL = SAVED_PSTATE + 1,
    WORD_FIRST_ARGUMENT,
    WORD_RESTART,
    WORD_CALL_STATE,
    WORD_THREAD_POINTER,
    WORD_IS_32_BIT,
};

enum {
    STACK_ALIGNMENT = 16
};

enum call_state {
    CALL_NONE,
    CALL_INSIDE,  /* the pc is past the `svc`, and x0 is still the first argument */
    CALL_LEAVING, /* x0 is the result */
    CALL_REWOUND, /* the pc is at the `svc` again, and x0 is the first argument */
};

_Static_assert(WORD_IS_32_BIT < sizeof(struct registers) / sizeof(uint64_t), "they must fit");

bool thread_request(int what, pid_t tid, uint64_t address, uint64_t data);
/* These give how many bytes were copied, or 0. */
size_t thread_get_set(pid_t tid, uint64_t kind, void *into, size_t size);
size_t thread_put_set(pid_t tid, uint64_t kind, const void *from, size_t size);

/* Fills in the words about the system call, given the others. */
void call_state_read(pid_t tid, struct registers *registers);
/* For registers that have just been stored. */
bool call_state_write(pid_t tid, const struct registers *registers);

/* Whether the code at `address` surely has no use for the value in x17. */
bool scratch_is_free(pid_t tid, uint64_t address);

#endif
