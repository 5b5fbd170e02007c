/* The supervisor's knowledge of what it traces. Private to the supervisor. */
#pragma once

#include <signal.h>

#include "runtime/follow/reporting/messages.h"
#include "runtime/follow/supervisor.h"
#include "runtime/inprocess/planning/planner.h"
#include "runtime/inprocess/space.h"
#include "runtime/watch/watcher.h"

enum task_state {
    TASK_RUNNING,
    TASK_NEWBORN,   /* known from its parent's event; its own first stop is yet to come */
    TASK_LEAVING,   /* to be let go when its stop ends */
    TASK_BORROWING, /* stopped at a call of ptrace(), until the thread that it wants has stopped */
    TASK_RETURNING, /* was lent, and has yet to stop since */
    TASK_CHECKED,   /* stopped for LeakSanitizer */
    TASK_ORPHAN,    /* in its first stop, and waiting for its parent's event */
    TASK_WAITING,   /* stopped until its wait is over */
    TASK_PARKED,    /* stopped in a hit, until what it waits for has come */
};

/* A request of a thread's that has yet to be answered. */
struct asking {
    struct agent_request request;
    int64_t since;
    /* For a lock: when its owner was last looked at and last seen at work, and the controller's CPU time at
     * first */
    int64_t checked, owner_moved, controller_start;
    /* For a tail call: its function, and how many supplements that had at first; then the one to arm, and
     * where */
    uint64_t seed;
    size_t tries;
    const struct file_plan *supplement;
    const struct loaded_module *supplemented;
    bool has_been_armed;
};

struct requests {
    uint32_t doorbell; /* as it was last seen */
    bool has_work, has_given_ids;
    int64_t last_activity, ids_refreshed, lock_waiter_woken;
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

enum awaited {
    AWAITS_PROBES = 1 << 0, /* that the controller runs its process probes */
    AWAITS_PLANS = 1 << 1,  /* for the files that it has just mapped */
    AWAITS_MAPS = 1 << 2,   /* their symbols and unwinding rules */
};

struct wait {
    unsigned awaited;
    int64_t deadline, ticket;
};

struct task {
    struct thread thread;
    enum task_state state;
    struct tracing tracing;
    struct asking asking;
    uint32_t passed_over;   /* the serial of its last wait for room */
    bool is_vforked;        /* its parent cannot stop until it has called exec */
    bool is_ending_carrier; /* it is held at its exit, for carriers.c */
    bool is_group_stopped;  /* or was, when it came to be an orphan, to wait or to be held */
    struct subject subject; /* for process probes; its pid is 0 unless it has begun and not yet ended */
    struct wait wait;
    bool may_bear_uncovered; /* it may have been in the middle of a fork when it got its last uprobes */
};

struct launch {
    pid_t pid;
    int gate;    /* a byte lets the command exec, and closing it without one makes it exit */
    int outcome; /* gives errno if the exec fails */
};

struct letter {
    struct message_head head;
    char *text; /* or NULL */
};

typedef VECTOR(struct letter) letter_list;

struct supervisor {
    const struct bundle *bundle;
    const struct run_options *options;
    const struct shared_memory *memory;
    const struct region *region; /* the script's, which on the kernel runtimes is not in `memory` */
    const struct uprobe_service *uprobes;
    bool hands_uprobes_on;
    pid_list patched; /* the targets that another run of tscript traces */
    struct planner *planner;
    struct maps_keeper *maps; /* or NULL */
    struct watcher *watcher;  /* NULL while ptrace follows every target */
    struct finder *finder;    /* NULL unless there is a selection to look out for */
    struct agents agents;
    struct requests requests;
    int channel;
    pid_t controller;
    struct launch launch;
    bool is_tracing;
    bool has_begun, is_released, is_dismissed, has_ended, is_finishing;
    bool is_holding;
    bool holds_parked;        /* a thread that is parked in a hit counts as held */
    const struct space *held; /* NULL stands for the tasks that have none */

    VECTOR(struct task *) tasks; /* sorted by tid */
    VECTOR(struct task *) loans; /* those that a target traces instead */
    bool has_borrowers;
    VECTOR(struct file_plan *) plans;
    uint64_t plans_made;
    bool has_unfollowed;      /* targets, whose files we would not hear of again */
    struct verdict *verdicts; /* per probe, once a file has been considered */
    text_list said;
    letter_list outbox;
    letter_list early; /* for process probes, until `begin` has run */
    size_t skipped_probes;
    int64_t probed_count; /* as the controller was last told */

    VECTOR(struct pause *) pauses;

    struct offer *offer; /* of the successor, once it is accepted */
    pid_list kept_threads, kept_processes;

    size_t user_turn;       /* counts the spaces whose user has been looked at */
    int64_t next_user_look; /* INT64_MAX if there is no need */

    bool has_waiters;
    int64_t last_ticket, last_answered;
    int64_t controller_seen, next_look; /* when it was last known to be at work, and when to look again */
};

/* outbox.c. Queues a message. */
void supervisor_tell(struct supervisor *supervisor, enum message_kind kind, int64_t number, const char *text);
/* The same, unless the controller has been told that before. */
void supervisor_say(struct supervisor *supervisor, enum message_kind kind, const char *format, ...)
    PRINTF_LIKE(3);
void outbox_add_after_begin(struct supervisor *supervisor, struct message_head head);
void outbox_begin(struct supervisor *supervisor);
/* Sends as many as there is room for. */
void outbox_send(struct supervisor *supervisor);
/* Waits until all are sent, so no thread may still be traced. */
void outbox_flush(struct supervisor *supervisor);

/* waits.c. Has a stopped thread wait for this too, instead of going on. */
void wait_add(const struct supervisor *supervisor, struct task *task, enum awaited what);
/* Returns whether it has anything to wait for, and then stays stopped. */
bool wait_begin(struct supervisor *supervisor, struct task *task);
/* Lets the threads go on whose waits are over. Returns the time until that should be done again. */
int64_t waits_review(struct supervisor *supervisor);

/* following.c. Follows the targets without ptrace. False if the script needs that. */
bool following_start(struct supervisor *supervisor);
/* Starts the watcher, if the kernel allows. */
void following_watch(struct supervisor *supervisor);
bool following_has_processes(const struct supervisor *supervisor);
/* Where uprobes are handed on, these give them to the threads that may lack some. */
void following_cover_all(struct supervisor *supervisor);
void following_cover_process(struct supervisor *supervisor, pid_t pid, enum covering way);
void following_cover_child(struct supervisor *supervisor, struct task *parent, struct task *child);
void following_cover_exec(struct supervisor *supervisor, struct task *task);
/* Attaches the uprobes that tail calls have asked for. Returns the time until that should be done again. */
int64_t following_serve_call_sites(struct supervisor *supervisor);
/* For when the watcher's descriptor is readable. */
void following_take_news(struct supervisor *supervisor);
/* Once the targets have ended, so that a file which the last of them loaded is not passed over in silence. */
void following_take_last_news(struct supervisor *supervisor);

/* selecting.c. The second is for when the finder's descriptor is readable. */
bool selecting_start(struct supervisor *supervisor, struct problem *problem);
void selecting_take_news(struct supervisor *supervisor);
/* Tells the controller how many processes are probed, if that has changed. */
void selecting_report(struct supervisor *supervisor);

/* supervisor.c */
void supervisor_command_ended(struct supervisor *supervisor, int status);

/* unmatched.c. Says why each probe that must match has not, so far. */
void unmatched_explain(struct supervisor *supervisor);
/* Keeps what a file has to say about that, so that its plan can go. */
void unmatched_consider(struct supervisor *supervisor, const struct file_plan *plan);

/* plans.c. Frees the plans that are no longer needed. Returns the time until that should be done again. */
int64_t plans_review(struct supervisor *supervisor);

/* callees.c. False if the answer to the task's REQUEST_FOLLOW has to wait. */
bool callees_answer(struct supervisor *supervisor, struct task *task, int64_t *result);
/* Arms one that a parked thread is waiting for. */
void callees_arm_supplements(struct supervisor *supervisor);
void callees_take_supplement(struct file_plan *supplement);
/* Gives the agent the answers for a module that has been armed, or takes them all back. */
void callees_announce(struct space *space, const struct loaded_module *module);
void callees_forget(struct space *space);

/* users.c. Looks whether one more process has become another user, if that is due. */
void users_review(struct supervisor *supervisor);

/* pauses.c */
void pauses_begin(struct supervisor *supervisor, pid_t tid);
void pauses_end(struct supervisor *supervisor, pid_t tid);
/* These two are for a thread that has stopped or ended. The first returns whether it has dealt with that. */
bool pauses_take_stop(struct supervisor *supervisor, pid_t tid);
void pauses_note_end(struct supervisor *supervisor, pid_t tid);
/* Ends those that have lasted too long, or all. Returns the time until that should be done again. */
int64_t pauses_review(struct supervisor *supervisor);

/* carriers.c */
bool carriers_matter(const struct supervisor *supervisor);
/* For a thread at its exit. Returns whether it must stay there until carriers_hand_over(). */
bool carriers_keep(const struct supervisor *supervisor, struct task *task);
void carriers_hand_over(struct supervisor *supervisor);

/* launch.c. `unseen_thread` is that of the script's region. */
bool launch_command(const struct command *command, uint32_t *unseen_thread, struct launch *launch,
                    struct problem *problem);

/* attach.c */
bool attach_seize(struct supervisor *supervisor, pid_t tid);
/* Starts to follow the command or the processes of -x. Where the runtime allows, it does without ptrace. */
bool attach_targets(struct supervisor *supervisor, struct problem *problem);
/* Attaches to one process while the run is under way. */
void attach_newcomer(struct supervisor *supervisor, pid_t pid);
/* Arms the files that processes have mapped before their plans were ready. */
void attach_late_files(struct supervisor *supervisor);

/* detach.c. Undoes everything, and lets every thread go. */
void detach_all(struct supervisor *supervisor);

/* succession/. For when the succession's socket is readable. Accepting the offer dismisses the supervisor.
 */
void succession_take_offer(struct supervisor *supervisor);
/* Returns whether the thread stays stopped for a successor, and so must not be let go. */
bool succession_keep(struct supervisor *supervisor, const struct task *task);
/* After the end of a run, makes this the successor's supervisor. False if there is none. */
bool succession_begin(struct supervisor *supervisor);
/* Does for a kept thread what seizing does for others. False if it is none. */
bool succession_reclaim(struct supervisor *supervisor, pid_t tid);
void succession_release_rest(struct supervisor *supervisor);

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
void tracers_note_child(struct task *parent, struct task *child);
void tracers_note_end(struct supervisor *supervisor, const struct task *task);
/* Takes back what was lent to a process that has ended. */
void tracers_take_back(struct supervisor *supervisor, pid_t borrower);
/* Hands over the threads that have stopped. Returns the time until that should be done again. */
int64_t tracers_review(struct supervisor *supervisor);
/* Whether letting go now would make a target's call of ptrace() fail. */
bool tracers_are_checking(const struct supervisor *supervisor);

/* requests.c. The first returns the time until it should be called again. */
int64_t requests_serve(struct supervisor *supervisor);
/* Says that one is likely soon. */
void requests_expect(struct supervisor *supervisor);
/* Whether the signal only announces a request. The stop then counts as one that was asked for. */
bool requests_take_signal(struct task *task, int signal);
/* For a thread in a stop that was asked for. Returns whether it is now parked. */
bool requests_on_stop(struct supervisor *supervisor, struct task *task);
void requests_note_exit(struct supervisor *supervisor, const struct task *leaving);
void requests_end_waits(struct supervisor *supervisor);

/* events.c. Handles a fair number of waiting events, and returns whether more may be waiting. */
bool events_handle(struct supervisor *supervisor);
/* Tells the user of a write to the task's process that has failed, or the like. */
void events_report_trouble(struct supervisor *supervisor, const struct task *task);
/* For a thread that is to stay stopped, so that its stop is not reported again. */
void events_collect_stop(pid_t tid);
/* Interrupts the system calls whose time is up. Returns the time until the next one's is. */
int64_t events_expire(struct supervisor *supervisor);

/* process_probes.c. The task then waits for them. */
void process_probes_begin(struct supervisor *supervisor, struct task *task);
/* `is_replaced` says that /proc already shows the next program. */
void process_probes_end(struct supervisor *supervisor, struct task *task, bool is_replaced);
/* Says how many were skipped. */
void process_probes_report(struct supervisor *supervisor);

/* enter.c. Loads the agent, if the bundle has one, and arms the files. Any other threads of the space are
 * held. */
void enter_space(struct supervisor *supervisor, struct task *task);

/* modules.c */
void modules_refresh(struct supervisor *supervisor, struct task *task);
/* Does all that takes time and needs no stop: the plans for a running process's files, its user maps and its
 * uprobes. */
void modules_prepare(struct supervisor *supervisor, pid_t pid);
/* Only the plans, and only for as long as a process that is held may wait. */
void modules_prepare_briefly(struct supervisor *supervisor, pid_t pid);
/* Tells the controller that a target has the file, and which probes it matches. */
void modules_announce(struct supervisor *supervisor, const struct file_plan *plan);
void modules_warn_of_traps(struct supervisor *supervisor, const struct loaded_module *module);
/* Takes in the plans that the planner has made. */
void modules_take_plans(struct supervisor *supervisor);
/* Asks for the uprobes of all the files that the thread's process has. `carrier` is as in the request. */
void modules_give_uprobes(struct supervisor *supervisor, const struct thread *thread, pid_t carrier);
/* The same for a new process that shares its parent's memory. */
void modules_lend(struct supervisor *supervisor, const struct task *parent, const struct task *child);
/* Gives a new process its parent's uprobes and user maps. */
void modules_inherit(struct supervisor *supervisor, const struct task *parent, const struct task *child);
/* Waits for the plan of a file that the script or the command names. NULL if there is none. */
const struct file_plan *modules_plan_named(struct supervisor *supervisor, const char *path);
/* Attaches uprobes to such a file, for a process that is not traced and may map it at any time. */
void modules_probe_named(struct supervisor *supervisor, pid_t pid, const char *path);
/* Drops the modules that are no longer mapped. */
void modules_forget_unmapped(const struct thread *thread);
