/* What the supervisor and the agent inside a target must agree on. The offsets are for the agent's assembly.
 */
#pragma once

#define AGENT_DEFERRED 328
#define AGENT_SELF 336
#define AGENT_TARGET_STACK 344
#define AGENT_COLD_CALL 416

/* The liveness word is a robust futex of the supervisor's. These bits hold its thread id while it lives. */
#define AGENT_ALIVE_MASK 0x3fffffff

#ifndef __ASSEMBLER__

#include "abi/common.h"

enum {
    AGENT_NAME_BYTES = 16,
    AGENT_COLD_ARGUMENTS = 6,
    HOOK_ARGUMENTS = 6,
};

/* How the target last set up a signal that a bad read can raise. */
struct fault_action {
    uint64_t handler, flags;
};

/* In the private memory of each target. */
struct agent_process {
    uint64_t clock_gettime; /* in the vDSO, or 0 */
    int64_t pid;
    struct fault_action segv, bus;
    uint64_t arguments_start, arguments_end;
};

/* A thread's block, in private memory. The agent's stack ends here, and scratch memory follows. */
struct agent_thread {
    struct context context;
    uint32_t active;   /* a trampoline has entered the agent */
    uint32_t waiting;  /* a futex: the supervisor has yet to look at the new libraries */
    uint64_t deferred; /* signals that the supervisor has blocked until this hit ends */
    uint64_t self, target_stack;
    uint64_t alive;           /* address of the liveness word */
    uint64_t reentries;       /* address of the counter for hits that find `active` set */
    uint64_t release_signals; /* address of agent_release_signals */
    uint64_t process;
    int64_t pid, tid;
    char name[AGENT_NAME_BYTES];
    uint64_t cold_call[1 + AGENT_COLD_ARGUMENTS]; /* for agent_call_cold: a function and its arguments */
    uint64_t will_trace;                          /* it waits because it is about to use ptrace */
};

/* An entry hook is a function of an adapter that runs on each entry to one of the interpreter's, on the
 * interpreter's own stack. This is its argument. */
struct hooked_call {
    uint64_t arguments[HOOK_ARGUMENTS];
    uint64_t frame_pointer, return_address;
};

_Static_assert(offsetof(struct agent_thread, deferred) == AGENT_DEFERRED, "the assembly relies on this");
_Static_assert(offsetof(struct agent_thread, self) == AGENT_SELF, "the assembly relies on this");
_Static_assert(offsetof(struct agent_thread, target_stack) == AGENT_TARGET_STACK,
               "the assembly relies on this");
_Static_assert(offsetof(struct agent_thread, cold_call) == AGENT_COLD_CALL, "the assembly relies on this");
_Static_assert(sizeof(struct agent_thread) <= CONTEXT_BYTES, "scratch memory starts there");

#endif
