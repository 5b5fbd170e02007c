/* Reading and writing a traced process, through ptrace and /proc. */
#pragma once

#include <stdint.h>
#include <sys/ptrace.h>
#include <sys/types.h>

#include "abi/common.h"
#include "arch/threads.h"
#include "support/system/mappings.h"
#include "support/system/process.h"

#define SUPERVISOR_NAME "ts-supervisor"

static inline uint64_t signal_bit(int signal)
{
    return UINT64_C(1) << (signal - 1);
}

/* ptrace() with integer arguments. False on failure. */
bool tracee_request(enum __ptrace_request request, pid_t tid, uint64_t address, uint64_t data);
/* Whether a thread that was stopped still is, and has not been killed. */
bool tracee_exists(pid_t tid);

enum call_stop {
    CALL_STOP_NONE,
    CALL_STOP_ENTRY,
    CALL_STOP_EXIT,
};

/* Whether the thread's stop is one that PTRACE_SYSCALL causes. */
enum call_stop tracee_call_stop(pid_t tid);
/* Whether the signal would have been dropped as it was sent, had the thread not been traced. */
bool tracee_ignores(pid_t tid, int signal);
/* Whether a signal that it handles is waiting, and not blocked. */
bool tracee_has_handler_due(pid_t tid);
/* The letter of its state, such as 'R', or 0 if it has gone. */
char tracee_state(pid_t tid);
uint64_t tracee_get_mask(pid_t tid);
void tracee_set_mask(pid_t tid, uint64_t mask);

/* A descriptor for the next two. It can write even to code. A read acquires and a write releases, but the
 * bytes of one call come in any order. */
MUST_CHECK int tracee_open_memory(pid_t tid);
bool tracee_read(int memory, uint64_t address, void *into, size_t size);
/* On failure, errno is ESRCH if the process has gone. */
MUST_CHECK bool tracee_write(int memory, uint64_t address, const void *from, size_t size);

/* A numeric line of /proc/TID/status, or 0. */
uint64_t tracee_status(pid_t tid, const char *name, int base);
/* The nanoseconds since it started, or 0 if it has gone. */
int64_t tracee_age(pid_t tid);
/* Where brk() starts, or 0. */
uint64_t tracee_heap_start(pid_t tid);
/* A main thread that has exited stays as a zombie, and reports nothing, until the others have gone. */
bool tracee_is_zombie(pid_t tid);
/* Whether it has ended, is in the middle of that, or has been told to. */
bool tracee_is_ending(pid_t tid);
/* Whether it will never run its program again. */
bool tracee_is_exiting(pid_t tid);
/* The CPU on which it last ran. */
uint64_t tracee_cpu(pid_t tid);
/* What /proc says of a thread. False if it has gone. */
bool tracee_describe(pid_t tid, struct subject *subject);
/* The same without its name and arguments. */
bool tracee_describe_ids(pid_t tid, struct subject *subject);
/* Only where its arguments are. */
void tracee_describe_arguments(pid_t tid, struct subject *subject);
pid_list tracee_threads(struct arena *arena, pid_t pid);
/* The processes and all their descendants, parents first. `excluded` is left out, with its own. */
pid_list tracee_family(struct arena *arena, const pid_list *roots, pid_t excluded);
/* Whether the process's arguments or environment have a word that starts with this text. */
bool tracee_was_given(pid_t pid, const char *text);
/* The thread's name, in a buffer of 16 bytes. */
void tracee_name(pid_t tid, char *name);
bool process_is_written_in_go(pid_t tid);
/* Of tscript's own process. */
bool process_has_capability(int capability);
bool trace_reaches_other_users(void);
