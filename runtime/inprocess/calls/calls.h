/* What is known of each system call that an interruption can spoil: how long it would have waited, and how
 * much it would have transferred. Private to interruption.c. */
#pragma once

#include <sys/stat.h>

#include "runtime/inprocess/space.h"

/* The kernel's own results for a call that it will make again. A program never sees them. */
enum {
    RESTART_IF_ALLOWED = 512,     /* ERESTARTSYS */
    RESTART_UNLESS_HANDLED = 514, /* ERESTARTNOHAND */
    RESTART_WITH_REST = 516,      /* ERESTART_RESTARTBLOCK */
};

/* A call that a stopped thread is leaving. */
struct call {
    const struct thread *thread;
    int64_t number;
    uint64_t arguments[CALL_ARGUMENTS];
    int64_t result;
    uint64_t data_address; /* where a sequel's data would lie */
};

static inline bool call_read(const struct call *call, uint64_t address, void *into, size_t size)
{
    return call->thread->space && tracee_read(call->thread->space->memory, address, into, size);
}

/* sleep.c */
struct sleep sleep_observe(pid_t tid);
/* For a stopped thread: when it fell asleep, if that was seen, or else the present. */
int64_t sleep_start(const struct sleep *sleep, pid_t tid);

/* timeouts.c */
bool call_may_time_out(int64_t number);
struct timeout call_timeout(const struct call *call);
/* Changes the sequel to wait only for the time that is left. False if it cannot. */
bool call_shorten(const struct call *call, const struct timeout *left, struct sequel *sequel);

/* transfers.c */
/* The call once more, as it is. */
struct sequel call_repeated(const struct call *call);
/* For a call that did not fail. False unless an untraced one would have gone on to do more. */
bool call_rest(const struct call *call, struct sequel *sequel);

/* open_files.c. These describe the descriptor that is one of the call's arguments. */
/* Its mode is 0 if it cannot be seen. */
struct stat open_file_status(const struct call *call, unsigned argument);
bool open_file_blocks(const struct call *call, unsigned argument);
/* An option of level SOL_SOCKET. False if it is no socket, or the option cannot be read. */
bool open_file_option(const struct call *call, unsigned argument, int name, void *value, size_t size);

/* VMIN and VTIME. Both are 0 but for a terminal that is read without line editing. */
struct terminal_wait {
    unsigned bytes, tenths;
};

struct terminal_wait open_file_terminal_wait(const struct call *call, unsigned argument);
