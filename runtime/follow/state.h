/* The supervisor's knowledge of what it traces. Private to the supervisor. */
#pragma once

#include <signal.h>

#include "runtime/follow/messages.h"
#include "runtime/follow/supervisor.h"
#include "runtime/inprocess/space.h"

enum task_state {
    TASK_RUNNING,
    TASK_NEWBORN,   /* known from its parent's event; its own first stop is yet to come */
    TASK_LEAVING,   /* to be let go when its stop ends */
    TASK_BORROWING, /* stopped at a call of ptrace(), until the thread that it wants has stopped */
    TASK_RETURNING, /* was lent, and has yet to stop since */
    TASK_CHECKED,   /* stopped for LeakSanitizer */
    TASK_ORPHAN,    /* in its first stop, and waiting for its parent's event */
    TASK_WAITING,   /* stopped until the controller has run its process probes */
};

/* A thread's part in a target's own use of ptrace. tracers.c has the terms. */
struct tracing {
    bool starts_checker, is_checker;
    int calls_left; /* to watch for its call */
    pid_t wanted;
    int64_t asked_at, next_request;

    bool is_wanted;
    pid_t borrower;
};

struct task {
    struct thread thread;
    enum task_state state;
    struct tracing tracing;
    bool wants_modules;
    bool is_vforked;        /* its parent cannot stop until it has called exec */
    bool is_group_stopped;  /* or was, when it came to be an orphan, to wait or to be held */
    struct subject subject; /* for process probes; its pid is 0 unless it has begun and not yet ended */
    int64_t deadline;       /* of its wait, or 0 if it has nothing to wait for */
};

struct launch {
    pid_t pid;
    int gate;    /* a byte lets the command exec, and closing it without one makes it exit */
    int outcome; /* gives errno if the exec fails */
};

struct supervisor {
    const struct bundle *bundle;
    const struct run_options *options;
    const struct shared_memory *memory;
    struct agents agents;
    int channel;
    pid_t controller;
    struct launch launch;
    bool is_tracing;
    bool has_begun, is_released, is_dismissed, has_ended, is_finishing;
    bool is_holding;
    const struct space *held; /* NULL stands for the tasks that have none */

    VECTOR(struct task *) tasks; /* sorted by tid */
    VECTOR(struct task *) loans; /* those that a target traces instead */
    bool has_borrowers;
    VECTOR(struct file_plan *) plans;
    text_list said;
    VECTOR(struct message_head) outbox; /* for process probes */
};

/* supervisor.c. Tells the controller, unless it has been told the same before. */
void supervisor_say(struct supervisor *supervisor, enum message_kind kind, const char *format, ...)
    PRINTF_LIKE(3);
/* Waits for the controller's answer, or for it to go. */
void supervisor_ask(struct supervisor *supervisor, enum message_kind kind, pid_t pid, const char *text);
void supervisor_command_ended(struct supervisor *supervisor, int status);

/* unmatched.c. Says why each probe that must match has not, so far. */
void unmatched_explain(const struct supervisor *supervisor);

/* launch.c */
bool launch_command(const struct command *command, struct launch *launch, struct problem *problem);

/* attach.c */
bool attach_seize(struct supervisor *supervisor, pid_t tid);
/* Starts to follow the command or the processes of -x. Where the runtime allows, it does without ptrace. */
bool attach_targets(struct supervisor *supervisor, struct problem *problem);

/* detach.c. Undoes everything, and lets every thread go. */
void detach_all(struct supervisor *supervisor);

/* hold.c. Stops the space's threads, each outside the agent. False if some did not stop in time. */
bool hold_space(struct supervisor *supervisor, const struct space *space);
void hold_end(struct supervisor *supervisor);
/* Lets the threads that are not held run for a while, with their signals. */
void hold_pause(struct supervisor *supervisor, int64_t nanoseconds);
/* Lets a held or waiting thread go on. */
void hold_release(struct task *task);

/* tasks.c */
struct task *task_find(const struct supervisor *supervisor, pid_t tid);
struct task *task_add(struct supervisor *supervisor, pid_t tid, enum task_state state);
/* For a new space, whose reference goes to the task. */
void task_take_space(struct task *task, struct space *space);
/* After an exec. */
void task_leave_space(struct task *task);
void task_remove(struct supervisor *supervisor, struct task *task);
/* For one that is outside the table for a while. */
void task_take_out(struct supervisor *supervisor, const struct task *task);
struct task *task_insert(struct supervisor *supervisor, struct task *task);
void task_free(struct task *task);

/* privilege.c. After an exec that tracing has robbed of privilege, returns true, and the thread must be let
 * go. */
bool privilege_give_back(struct supervisor *supervisor, struct task *task);

/* tracers.c. For a thread whose agent has called the supervisor. */
void tracers_expect(struct task *task);
/* For a stop at a system call. Returns whether it has dealt with the stop. The task may then be gone. */
bool tracers_handle_call(struct supervisor *supervisor, struct task *task);
/* Before a thread that a tracer may be waiting for goes on. */
void tracers_catch(struct task *wanted);
void tracers_note_child(struct task *parent, struct task *child);
void tracers_note_end(struct supervisor *supervisor, const struct task *task);
/* Takes back what was lent to a process that has ended. */
void tracers_take_back(struct supervisor *supervisor, pid_t borrower);
/* Hands over the threads that have stopped. Returns the time until that should be done again. */
int64_t tracers_review(struct supervisor *supervisor);
/* Whether letting go now would make a target's call of ptrace() fail. */
bool tracers_are_checking(const struct supervisor *supervisor);

/* events.c. Handles a fair number of waiting events, and returns whether more may be waiting. */
bool events_handle(struct supervisor *supervisor);
/* For a thread that is to stay stopped, so that its stop is not reported again. */
void events_collect_stop(pid_t tid);
/* Interrupts the system calls whose time is up. Returns the time until the next one's is. */
int64_t events_expire(struct supervisor *supervisor);

/* process_probes.c. The task then has a deadline if it should wait for them. */
void process_probes_begin(struct supervisor *supervisor, struct task *task);
/* `is_replaced` says that /proc already shows the next program. */
void process_probes_end(struct supervisor *supervisor, struct task *task, bool is_replaced);
/* Has a thread wait if it should, and returns whether it does. */
bool process_probes_wait(struct supervisor *supervisor, struct task *task);
/* Ends the waits that have lasted too long, or all. Returns the time until the next would. */
int64_t process_probes_end_waits(struct supervisor *supervisor, bool all);
/* With `patiently`, it waits for room. */
void process_probes_send(struct supervisor *supervisor, bool patiently);

/* enter.c. Loads the agent, if the bundle has one, and arms the files. Any other threads of the space are
 * held. */
void enter_space(struct supervisor *supervisor, struct task *task);

/* modules.c */
void modules_refresh(struct supervisor *supervisor, struct task *task);
/* Makes the plans for a process's files, which takes time, without touching it. */
void modules_prepare(struct supervisor *supervisor, pid_t pid);
/* On the kernel runtimes, has the controller attach uprobes for a new process. */
void modules_inherit(struct supervisor *supervisor, const struct task *child);
/* The same for a file that a process will map, where there will be no word of that. */
void modules_expect(struct supervisor *supervisor, const struct task *task, const char *path);
/* Drops the modules that are no longer mapped. */
void modules_forget_unmapped(const struct thread *thread);
