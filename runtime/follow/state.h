/* The supervisor's knowledge of what it traces. Private to the supervisor. */
#pragma once

#include <signal.h>

#include "abi/agent.h"
#include "arch/patch/trampoline.h"
#include "runtime/follow/messages.h"
#include "runtime/follow/supervisor.h"
#include "runtime/inprocess/inject.h"
#include "runtime/inprocess/plan.h"

/* In the mapping of struct agent_process */
enum {
    HOOKS_RUNNING_OFFSET = 1024, /* counts the threads that are in an entry hook */
    SPARE_THREAD_OFFSET = 2048,  /* for threads that get no block */
    PROCESS_MAPPING_BYTES = SPARE_THREAD_OFFSET + sizeof(struct agent_thread),
};

/* A file as one address space has mapped it. It never changes once it is armed, so forks share it. */
struct loaded_module {
    int references;
    struct arena arena;
    const struct file_plan *plan; /* NULL if the file could not be read */
    const char *path;             /* by which to open it, below /proc/PID */
    uint64_t inode, bias;
    uint64_t low, high;
    bool wants_uprobes, has_semaphores_up;
    struct trampolines trampolines; /* its address is 0 if nothing was patched */

    /* An adapter is a module too, which comes and goes with its interpreter's. */
    uint64_t adapter;                  /* the bias of this module's, or 0 */
    struct loaded_module *interpreter; /* NULL unless this is an adapter */
};

struct extent {
    uint64_t address, size;
};

/* An address space. Threads share one, and so do a vfork's parent and child. */
struct space {
    int references;
    int memory;     /* /proc/PID/mem */
    uint64_t agent; /* address of its code, or 0 if there is no agent here */
    uint64_t process;
    address_list blocks, free_blocks; /* addresses of struct agent_thread */
    VECTOR(struct extent) batches;    /* the mappings that hold them */
    VECTOR(struct loaded_module *) modules;
    struct stat program;
    uint64_t
        former_block; /* a thread's block, left by an earlier run, whose trampolines may still need one */
    bool is_pending;  /* it was running when it was seized, and has not been looked at yet */
    bool had_generated_code; /* when it was first looked at */
    bool is_left;            /* all that could be undone has been */
};

enum task_state {
    TASK_RUNNING,
    TASK_NEWBORN, /* known from its parent's event; its own first stop is yet to come */
    TASK_ORPHAN,  /* in its first stop, and waiting for its parent's event */
    TASK_WAITING, /* stopped until the controller has run its process probes */
    TASK_HELD,    /* stopped while its code is changed */
};

struct task {
    pid_t tid, pid;
    enum task_state state;
    struct space *space;
    uint64_t block; /* the address of its struct agent_thread, or 0 */
    offset_t worker;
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
    int channel;
    pid_t controller;
    struct launch launch;
    bool is_tracing;
    bool has_begun, is_released, is_dismissed, has_ended, is_finishing;
    bool is_holding;
    const struct space *held; /* NULL stands for the tasks that have none */

    VECTOR(struct task *) tasks; /* sorted by tid */
    address_list free_workers;
    VECTOR(struct file_plan *) plans;
    text_list said;
    VECTOR(struct message_head) outbox; /* for process probes */
    int64_t clock_offset;               /* of clock_gettime in the vDSO */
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
/* A held thread of the space that is fit to make system calls, or NULL. */
struct task *hold_choose(const struct supervisor *supervisor, const struct space *space);
/* Passes each address at which a held thread will go on through `move`: its own, and those that signal
 * handlers will return to. */
void hold_move(const struct task *task, uint64_t (*move)(uint64_t address, void *data), void *data);

/* tasks.c */
struct task *task_find(const struct supervisor *supervisor, pid_t tid);
struct task *task_add(struct supervisor *supervisor, pid_t tid, enum task_state state);
/* Gives up the task's worker and its place in its address space. */
void task_leave_space(struct supervisor *supervisor, struct task *task);
void task_remove(struct supervisor *supervisor, struct task *task);
bool task_is_in_agent(const struct task *task);

/* events.c. Handles a fair number of waiting events, and returns whether more may be waiting. */
bool events_handle(struct supervisor *supervisor);

/* lives.c: process probes. The task then has a deadline if it should wait for them. */
void lives_begin(struct supervisor *supervisor, struct task *task);
/* `is_replaced` says that /proc already shows the next program. */
void lives_end(struct supervisor *supervisor, struct task *task, bool is_replaced);
/* Has a thread wait if it should, and returns whether it does. */
bool lives_wait(struct supervisor *supervisor, struct task *task);
/* Ends the waits that have lasted too long, or all. Returns the time until the next would. */
int64_t lives_end_waits(struct supervisor *supervisor, bool all);
/* With `patiently`, it waits for room. */
void lives_send(struct supervisor *supervisor, bool patiently);

/* signals.c. Returns the signal to deliver, or 0. */
int signals_handle(struct supervisor *supervisor, struct task *task, int signal);
/* A stop that only tracing caused must not make a system call fail with EINTR. */
void signals_hide_interruption(const struct task *task);

/* space.c. Most of these take a stopped task. */
struct space *space_new(pid_t tid);
/* Loads the agent, if the bundle has one, and arms the files. Any other threads of the space are held. */
void space_enter(struct supervisor *supervisor, struct task *task);
struct space *space_copy(const struct space *original, pid_t pid, uint64_t kept_block);
void space_set_up_thread(struct supervisor *supervisor, struct task *task);
void space_release(struct space *space);

/* install.c: the agent. The first returns why it cannot be loaded, or NULL once it is. */
const char *agent_install(const struct supervisor *supervisor, const struct task *task);
/* No thread may ever run in the agent or the trampolines again. */
bool agent_remove(const struct supervisor *supervisor, const struct task *task);
struct agent_thread agent_thread_for(const struct supervisor *supervisor, const struct space *space,
                                     uint64_t block, offset_t counter);
uint64_t agent_symbol(const struct supervisor *supervisor, const struct space *space, const char *name);
uint64_t agent_stub(const struct space *space);
uint64_t agent_liveness(const struct supervisor *supervisor, const struct space *space);

/* modules.c */
void modules_refresh(struct supervisor *supervisor, struct task *task);
/* Makes the plans for a process's files, which takes time, without touching it. */
void modules_prepare(struct supervisor *supervisor, pid_t pid);
/* On the kernel runtimes, has the controller attach uprobes for a new process. */
void modules_inherit(struct supervisor *supervisor, const struct task *child);
/* The same for a file that a process will map, where there will be no word of that. */
void modules_expect(struct supervisor *supervisor, const struct task *task, const char *path);
/* Drops the modules that are no longer mapped. */
void modules_forget_unmapped(const struct task *task);
void module_release(struct loaded_module *module);

/* arm.c: changing one module's code and data. The first returns why it cannot, or NULL. */
const char *module_arm(const struct supervisor *supervisor, const struct task *task,
                       struct loaded_module *module);
void module_adjust_semaphores(const struct space *space, const struct loaded_module *module, int change);
/* No thread of the space may be running. */
void module_restore(const struct space *space, const struct loaded_module *module);
/* Unmaps what tscript has mapped for it. No thread may ever run there again. */
void module_unmap(struct injection *injection, const struct loaded_module *module);

/* adapters.c. The first returns a descriptor, or -1. */
int adapter_create_file(const struct elf_file *image);
/* Gives the module, which knows its interpreter, its addresses. Returns why it cannot, or NULL. */
const char *adapter_map(const struct supervisor *supervisor, const struct task *task,
                        struct loaded_module *adapter);
void adapter_unmap(struct injection *injection, const struct loaded_module *adapter);
/* In a process that was already running, has the held threads set the adapter to work. */
void adapter_wake_threads(const struct supervisor *supervisor, const struct task *task,
                          const struct loaded_module *adapter);
/* Whether an entry hook that keeps the program from harm has not yet done its work. */
bool adapter_has_yet_to_avert(const struct space *space, const struct loaded_module *adapter);
void adapter_hear_complaint(struct supervisor *supervisor, const struct space *space,
                            const struct loaded_module *adapter);
