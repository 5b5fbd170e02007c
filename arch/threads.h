/* The machine's Threads part: what the supervisor needs to know of a thread that ptrace has stopped. The
 * build chooses one implementation, from arch/MACHINE/threads/. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

/* ---- Registers, by role ---- */

/* A copy of a thread's general registers. Only the functions below know which word is which. */
struct registers {
    uint64_t words[40];
};

/* How much of one is in use. Those bytes are laid out as ptrace gives them. */
extern const size_t REGISTERS_BYTES;

/* False if the thread is not stopped, or has been killed. The copy is then all zeros. */
bool registers_get(pid_t tid, struct registers *registers);
bool registers_set(pid_t tid, const struct registers *registers);

/* False for a 32-bit program, of which the other functions say nothing useful. */
bool registers_are_native(const struct registers *registers);
uint64_t registers_pc(const struct registers *registers);
void registers_set_pc(struct registers *registers, uint64_t address);
uint64_t registers_sp(const struct registers *registers);
/* These two are what arch/core.h calls SAVED_FRAME_POINTER and SAVED_LINK. */
uint64_t registers_frame_pointer(const struct registers *registers);
uint64_t registers_link(const struct registers *registers);

enum {
    CALL_ARGUMENTS = 6
};

/* The number of the system call that the thread is in or is just leaving. Negative if there is none. */
int64_t registers_call(const struct registers *registers);
/* Not every machine has this call. */
bool registers_call_is_vfork(const struct registers *registers);
/* `number` counts from 0. */
uint64_t registers_call_argument(const struct registers *registers, unsigned number);
void registers_set_call_argument(struct registers *registers, unsigned number, uint64_t value);
/* Minus the error, if the call has failed. */
int64_t registers_call_result(const struct registers *registers);
void registers_set_call_result(struct registers *registers, int64_t result);
/* Takes the thread out of its system call, so that the kernel will not restart that. If the kernel would
 * have, the thread is left about to make the call again. */
void registers_leave_call(struct registers *registers);
/* At the entry to a call: the kernel will skip it, and the thread is left about to make it again. */
void registers_postpone_call(struct registers *registers);

/* Some kernels prepare to restart a call before they stop the thread, and keep the reason to themselves. The
 * next three functions are for those, and do nothing elsewhere. */
extern const bool THREAD_IS_REWOUND_EARLY;
/* The thread has been left about to make its call again, so a handler that runs first would not end that
 * call. */
bool registers_are_rewound(const struct registers *registers);
/* The kernel may have meant the call to go on with the time that is left. That shows once it has been
 * entered. */
bool registers_hide_restart(const struct registers *registers);
/* The call is over for the program. No later stop will take the thread for one that is leaving it. */
void thread_note_call_over(pid_t tid, const struct registers *registers);

/* The AUDIT_ARCH_ value by which a seccomp filter knows this machine's system calls. */
extern const uint32_t THREAD_AUDIT_ARCH;

/* ---- The thread's block: the private memory in which the agent keeps one thread's state ---- */

/* Whether a register is spare, to point to it. Without one, the next two are about the thread pointer, and
 * each hit looks that up in its process's list of threads. */
extern const bool THREAD_HAS_BLOCK_REGISTER;
/* 0 if it has none. A new thread or process starts with its parent's. */
uint64_t registers_block(const struct registers *registers);
void thread_set_block(pid_t tid, uint64_t address);
/* Whether a hit can take that register from a program that has its own use for it, and then put it back. */
bool thread_block_can_be_borrowed(void);
/* What cpu_thread_pointer() gives in the thread. */
uint64_t registers_thread_pointer(const struct registers *registers);
/* The same, from a copy of the words that lie at `address`, around the thread's list of robust locks. 0 if
 * they do not show it. */
uint64_t thread_pointer_among(const uint64_t *words, size_t count, uint64_t address);
/* Where it cannot: what to tell the user of a program that keeps something of its own in that place. */
extern const char THREAD_BLOCK_IS_TAKEN[];

/* Whether the processor checks the process's return addresses against a second stack, which a moved call
 * would not satisfy. With 0, whether it would in a command that we start. */
bool thread_has_shadow_stack(pid_t tid);

/* The name in the vDSO of clock_gettime() */
extern const char THREAD_VDSO_CLOCK[];

/* ---- Floating-point and vector registers ---- */

/* Whether any system call may change them. */
extern const bool THREAD_CALLS_CHANGE_VECTORS;

struct vector_registers {
    uint64_t kind;
    size_t size;
    char bytes[16384];
};

void vector_registers_get(pid_t tid, struct vector_registers *vectors);
void vector_registers_set(pid_t tid, const struct vector_registers *vectors);

/* ---- The injection stub: code that is copied into a target. It makes one call for the supervisor, and then
 * restores the thread's registers and signal mask from a frame on the thread's stack. ---- */

enum {
    STUB_ROOM = 80,           /* no machine's stub is longer */
    STUB_SCRATCH_BYTES = 256, /* of the stack, for a call's arguments */
};

extern const char stub_code[];
size_t stub_size(void);

struct stub_frame {
    uint64_t address; /* where `words` must be written */
    uint64_t scratch; /* the address of STUB_SCRATCH_BYTES that are free */
    size_t size;      /* in bytes, or 0 if the stack has no room */
    uint64_t words[144];
};

/* The frame from which the stub would restore these registers and this mask. */
struct stub_frame stub_frame_for(pid_t tid, const struct registers *registers, uint64_t mask);
/* `stub` is the address of a copy of the stub. `call` is a system call's number and its six arguments. */
void stub_aim_at_call(struct registers *registers, uint64_t stub, uint64_t frame, const uint64_t *call);
/* The function takes no argument. When it returns, the stub makes a harmless system call. */
void stub_aim_at_function(struct registers *registers, uint64_t stub, uint64_t frame, uint64_t function);
/* For a function that has been abandoned: as if it had returned. */
void stub_aim_past_function(struct registers *registers, uint64_t stub, uint64_t frame);
/* Where a thread is during the stub's system call, and just after it. */
uint64_t stub_pc_after_call(uint64_t stub);

/* ---- A sequel: the rest of a system call that was interrupted. Code that is copied into the target makes
 * the same call once or twice with other arguments, and adds the counts to what was done before. It then
 * returns that total to the program, or the last result if the total is 0, with the registers as the call
 * would have left them. ---- */

enum {
    SEQUEL_ROOM = 160, /* no machine's code is longer */
    SEQUEL_DATA_BYTES = 160,
};

extern const char sequel_code[];
size_t sequel_size(void);

struct sequel {
    int64_t done;
    uint64_t first[CALL_ARGUMENTS];
    int64_t expected; /* the result of the first call after which the second is made, or 0 for no second */
    uint64_t second[CALL_ARGUMENTS];
    bool polls; /* the first call is ppoll() instead, and if its time runs out, the result is `expected` */
    char data[SEQUEL_DATA_BYTES]; /* for the arguments to point to */
};

/* It lies at the stack pointer of a thread that is in a sequel. */
struct sequel_frame {
    uint64_t words[18 + SEQUEL_DATA_BYTES / sizeof(uint64_t)];
};

/* For these two, the registers are those with which the thread is leaving the program's call. */
uint64_t sequel_data_address(const struct registers *registers);
/* Changes them to those of leaving the first call, which the kernel can be told to restart. False if there
 * would be no way back. */
bool sequel_enter(pid_t tid, struct registers *registers, uint64_t code, const struct sequel *sequel,
                  struct sequel_frame *frame);
/* Where the copy of the code would start, if the thread's present call were a sequel's. */
uint64_t sequel_code_of_call(const struct registers *registers);
/* Undoes sequel_enter(). Returns what was done before the present call. */
int64_t sequel_leave(struct registers *registers, const struct sequel_frame *frame);
/* The address of the word that says where the program will go on, or 0 if the thread is not in this code. */
uint64_t sequel_return_slot(const struct registers *registers, uint64_t code);

/* For a new process in its first stop: sends it to the agent's agent_show_memory, which needs no frame. That
 * makes the process dumpable with one system call, and undumpable with the next. It then restores this mask,
 * and goes on. */
void stub_aim_at_show_memory(struct registers *registers, uint64_t function, uint64_t mask);

/* ---- Signal frames ---- */

/* What the kernel has saved of the code that a signal's handler interrupted. */
struct signal_frame {
    size_t pc_index; /* of the word that says where that code will go on */
    uint64_t sp;
    size_t return_index; /* of the handler's own return address, which may lie outside the copy */
};

/* Searches a copy of a stack for the next frame. `*next` starts at 0, and keeps the search's place. */
bool signal_frame_find(const uint64_t *words, size_t count, size_t *next, struct signal_frame *frame);
