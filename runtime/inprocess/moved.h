/* Signals that find a thread in an instruction that has moved to a trampoline. The program must see the
 * instruction's own address: in its handler, in a backtrace, and in a core dump. arch/patch/origin.h says how
 * a handler that returns gets back to the copy. */
#pragma once

#include "arch/patch/origin.h"

struct space;
struct thread;

/* A fault that is on its way to its handler. The kernel builds the handler's frame with the copy's address,
 * and the supervisor changes that at the next stop. Before and after, the thread can go on without it. */
struct moved_fault {
    uint64_t pc; /* or 0 */
    uint64_t stub;
    uint64_t saved;
    struct origin origin;
};

/* A handler that has no return stub. Its thread stops at system calls until it returns. */
struct moved_retry {
    uint64_t frame; /* the address of its signal's, or 0 */
    uint64_t pc, restart;
    unsigned calls_left;
};

/* The gate that a space's handlers return through. */
struct moved_gate {
    struct patch patch; /* its address is 0 until a fault has needed it */
    uint64_t restorer;
};

/* Call it just before a signal is delivered. Returns the signal, or 0 for a trap that stands in for a jump.
 */
int moved_take_signal(struct thread *thread, int signal);
/* Call it first at each stop. */
void moved_enter_handler(struct thread *thread);
/* Call it at each stop at a system call. */
void moved_watch_handler(struct thread *thread);
/* Whether the held thread has met such a trap, and has yet to report it. */
bool moved_has_trap_pending(const struct thread *thread);
/* No handler may be left that would return through it. False if it stays. */
bool moved_remove_gate(struct space *space);
