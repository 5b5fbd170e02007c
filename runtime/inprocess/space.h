/* A traced address space and its threads, as the in-process runtime sees them.
 *
 * `runtime/follow/` stops threads and says what has happened to them. The functions here then load the agent,
 * give each thread its block, patch files and repair faults. Unless it says otherwise, a function that takes
 * a thread needs it stopped.
 *
 *   space.c     spaces, and the threads in them      install.c    the agent in a space
 *   arm.c       changing one file's code             adapters.c   the adapter in an interpreter
 *   signals.c   faults in handlers                   deferral.c   signals during a hit
 *   requests.c  what a hit asks for                  mapping.c    how much of the region is mapped
 *   inject.c    system calls by a stopped thread     borrowers.c  how a thread finds its block
 *   tracepoints.c  switching LTTng's tracepoints   ids.c        what a thread is told of itself */
#pragma once

#include <signal.h>

#include "abi/inprocess/agent.h"
#include "arch/patch/trampoline.h"
#include "runtime/inprocess/injection/inject.h"
#include "runtime/inprocess/interruption.h"
#include "runtime/inprocess/moved.h"
#include "runtime/inprocess/planning/plan.h"
#include "runtime/shared_memory.h"
#include "support/map.h"

/* A target that has opened a file by which it can move any thread to another cgroup. */
struct mover {
    pid_t pid;
    int64_t since;
};

/* What the agents in all the spaces of one run share. */
struct agents {
    const struct bundle *bundle;
    const struct shared_memory *memory;
    int64_t clock_offset; /* of clock_gettime in the vDSO */
    address_list free_workers;
    uint32_t workers_last_seen_alive;
    VECTOR(struct space *) spaces;
    /* For users.c: the reader or 0, and the process that has had hits */
    uid_t reader;
    pid_t source;
    bool has_many_sources;
    VECTOR(struct mover) movers;
    struct arena arena;
    struct map published; /* for tracepoints.c: the offsets of facts in the region, by their content */
    bool has_faulted;     /* so no address is trusted any more: see agent/reads.c */
};

/* A file as one address space has mapped it. It never changes once it is armed, so forks share it. */
struct loaded_module {
    int references;
    struct arena arena;
    const struct file_plan *plan; /* NULL if the file could not be read */
    struct plan_use *use;         /* in which it is counted, or NULL */
    uint64_t inode, bias;
    uint64_t low, high;
    bool wants_uprobes, has_semaphores_up;
    struct trampolines trampolines; /* its address is 0 if nothing was patched */

    /* An adapter is a module too, which comes and goes with its interpreter's. */
    uint64_t adapter;                  /* the bias of this module's, or 0 */
    struct loaded_module *interpreter; /* NULL unless this is an adapter */
};

enum {
    BORROWERS_PER_SPAN = 256
};

/* An address space. Threads share one, and so do a vfork's parent and child. */
struct space {
    struct agents *agents;
    VECTOR(struct thread *) threads;
    int references;
    int memory;       /* /proc/PID/mem */
    int mappings;     /* from mappings_keep(), or -1 */
    uint64_t agent;   /* address of its code, or 0 if there is no agent here */
    uint64_t process; /* address of its struct agent_process */
    uint64_t mapped;  /* how much of the region it has */
    bool has_borrowers[AGENT_BORROWERS / BORROWERS_PER_SPAN]; /* where its list has ever had any */
    bool is_barred;                                           /* as its agent has been told */
    bool has_left_root;                                       /* as far as users.c knows */
    bool is_new_copy;                 /* a fork has made it, and its thread has yet to be set up */
    bool hides_actions;               /* the program sets signal handlers where the agent cannot see that */
    char trouble[200];                /* what has gone wrong in it, until the user has been told */
    address_list blocks, free_blocks; /* addresses of struct agent_thread */
    VECTOR(struct extent) batches;    /* the mappings that hold them */
    VECTOR(struct loaded_module *) modules;
    struct stat program;
    struct moved_gate gate;
    bool has_brakes_on; /* those of its trampolines */
    uint64_t
        former_block; /* to put back: an earlier run's block, which its trampolines need, or Go's pointer */
    uint64_t sequel_code; /* the address of a copy, or 0 */
    bool is_pending;      /* it was running when it was seized, and has not been looked at yet */
    bool takes_shortcuts; /* it is a new program in which LOADER_SIGNAL and our own system calls go unnoticed
                           */
    bool lacks_plans;     /* it has mapped a file whose plan is still being made */
    bool had_generated_code; /* when it was first looked at */
    bool has_lent;           /* so it may have threads that we do not know */
    bool is_left;            /* all that could be undone has been */
};

struct asked_ids {
    uint32_t count, generation; /* how often a thread has asked, within that generation and without a pause */
    uint32_t more;              /* of enum more_ids */
    pid_t parent;               /* in the last answer */
    pid_t leaving_parent;
    int64_t parent_left; /* when that began to exit */
};

struct thread {
    pid_t tid, pid;
    struct space *space; /* or NULL */
    uint64_t block;      /* the address of its struct agent_thread, or 0 */
    offset_t worker;
    struct borrower listed; /* its entry in the list, as last written, or zeros */
    bool stands_in;         /* a vfork has made it, so its parent waits */
    struct moved_fault fault;
    struct moved_retry retry;
    unsigned missed_preemptions; /* in a row */
    uint64_t deferred;           /* signals that wait for the end of its hit */
    VECTOR(siginfo_t) taken;     /* real-time ones among them, in order: see deferral.c */
    struct asked_ids ids;
    bool is_held; /* stopped outside the agent, while its code is changed */
    bool stops_at_calls;
    struct interruption interruption;
};

#define PROCESS_FIELD(space, field) ((space)->process + offsetof(struct agent_process, field))
#define THREAD_FIELD(thread, field) ((thread)->block + offsetof(struct agent_thread, field))
#define PROCESS_READ(space, field, into) \
    tracee_read((space)->memory, PROCESS_FIELD(space, field), into, sizeof *(into))
#define THREAD_READ(thread, field, into) \
    tracee_read((thread)->space->memory, THREAD_FIELD(thread, field), into, sizeof *(into))
#define PROCESS_WRITE(space, field, ...) \
    SPACE_STORE(space, PROCESS_FIELD(space, field), ((struct agent_process *)0)->field, __VA_ARGS__)
#define THREAD_WRITE(thread, field, ...) \
    SPACE_STORE((thread)->space, THREAD_FIELD(thread, field), ((struct agent_thread *)0)->field, __VA_ARGS__)
#define SPACE_STORE(space, address, model, ...) \
    space_write(space, address, (const __typeof__(model)[1]){__VA_ARGS__}, sizeof(model))

/* space.c. A write that fails, other than because the process has gone, becomes the space's trouble. */
void space_write(struct space *space, uint64_t address, const void *from, size_t size);
void space_note_trouble(struct space *space, const char *what, const char *why);
/* A new space has one reference, and each thread in it is another. */
struct space *space_new(struct agents *agents, pid_t tid);
/* For the child of a fork. */
struct space *space_copy(const struct space *original, pid_t pid);
void space_release(struct space *space);
/* The size of its next mapping for blocks, and what to do once that has been made. */
uint64_t space_next_blocks_size(const struct space *space);
void space_take_blocks(struct space *space, uint64_t start);
/* A held thread that is fit to make system calls, or NULL. */
struct thread *space_choose_held(const struct space *space);

/* These two need no stop. Leaving gives up the thread's worker and its block. */
void thread_join(struct thread *thread, struct space *space);
void thread_leave(struct thread *thread);
/* Gives it a block and a worker, if its space has an agent. */
void thread_set_up(struct thread *thread);
/* Ends its stop. Only this may, as the thread may have to stop at system calls. */
void thread_resume(const struct thread *thread, int signal);
/* Unless it is in a system call there. */
bool thread_is_in_trampoline(const struct thread *thread);
/* Whether it is between the start and the end of a hit. It need not be stopped. */
bool thread_is_in_hit(const struct thread *thread);
/* For one that can no longer reach the region: ends its hit there, if it was in one. */
void thread_abandon_hit(const struct thread *thread);
/* Puts right whatever has waited for its next stop. */
void thread_settle(struct thread *thread);
/* Passes each address at which a held thread will go on through `move`: its own, and those that signal
 * handlers will return to. */
void thread_move(const struct thread *thread, uint64_t (*move)(uint64_t address, void *data), void *data);

/* signals.c. Returns the signal to deliver, or 0. */
int signals_handle(struct thread *thread, int signal);

/* Notes the handlers of the two signals that a bad read can raise, as they are now. */
void signals_read_actions(struct injection *injection, struct space *space);

/* deferral.c. The first is for a thread in a hit, and returns the signal to resume it with. */
int deferral_hold_back(struct thread *thread, int signal, const siginfo_t *info);
/* Has a thread that is to stop do so at the end of its hit, and not in the middle. */
void deferral_hold_back_stop(struct thread *thread);
void deferral_release(struct thread *thread);
/* For a signal that is about to be delivered. */
void deferral_put_in_order(struct thread *thread, int signal);

/* requests.c. The thread may be running. A request's kind is REQUEST_NONE if there is none to answer. */
struct agent_request request_read(const struct thread *thread);
void request_answer(const struct thread *thread, const struct agent_request *request, int64_t result);
/* For this, it must be stopped. */
int64_t request_give_cpu(const struct thread *thread);
/* If the vDSO would make a system call for the time, the thread's process asks for it from now on. */
void request_shun_slow_clock(const struct thread *thread);
void request_give_clock(const struct thread *thread);
/* Returns the time on that clock. */
int64_t request_give_time(const struct thread *thread, bool is_wall);
bool request_list_ranges(const struct thread *thread, uint64_t address);
bool request_write(const struct thread *thread, uint64_t to, uint64_t from, uint64_t size);

/* ids.c. The thread may be running. */
void ids_give(struct thread *thread, uint32_t more);
/* Tell every thread that a process is about to exit. */
void ids_note_exit(struct thread *thread, pid_t process);
/* Then call ids_drop_if_unsure() for every thread. */
void ids_note_mover(const struct thread *thread);
void ids_drop_if_unsure(const struct thread *thread);
/* To be called every few milliseconds, in this order. */
void ids_review_movers(struct agents *agents);
void ids_refresh(struct thread *thread);

/* mapping.c */
uint64_t mapping_whole_size(const struct space *space);
uint64_t mapping_first_size(const struct space *space);
/* An address with room above it to grow into, or 0. */
uint64_t mapping_find_open_address(pid_t tid);
/* What the agent compares the pool's use with. */
uint64_t mapping_reach(const struct space *space);
/* Maps all that the pool has handed out. */
bool mapping_catch_up(const struct thread *thread);
/* For a fault. False unless the address is in the part of the region that was not mapped, and now is. */
bool mapping_reach_address(const struct thread *thread, uint64_t address);
/* Maps it all, unless the process has a limit on its address space. */
void mapping_complete(const struct thread *thread);
void mapping_inherit(const struct thread *child);

/* users.c */
#define USERS_CONFLICT "another user, who could read what the script gathers from the rest"
/* Whether the run has anything to keep from other users, and its targets can become such. */
bool users_are_guarded(const struct agents *agents);
/* For a space that is to get the agent. False if it must not. */
bool users_admit(const struct thread *thread);
/* For a process that is about to become another user, or has. The thread is stopped. */
void users_change(const struct thread *thread, uid_t user);
/* Before a thread gives up its worker. */
void users_note_hits(const struct thread *thread);

/* borrowers.c */
bool borrowers_is_block(const struct space *space, uint64_t base);
/* Points the thread's register at its block, or if the program uses that register, lists the thread. In
 * a thread that is not new, even 0 is the program's choice. */
void borrowers_point_at_block(struct thread *thread, bool is_new);
/* Takes the thread's place in the list back from its child. */
void borrowers_after_vfork(struct thread *parent);
/* Until it next settles, its hits are skipped, as are those of the threads and processes that it starts. */
void borrowers_switch_off(struct thread *thread);
/* Whether a new process with these registers could be the thread's child. */
bool borrowers_may_be_heir(const struct thread *thread, const struct registers *registers);
/* For a thread that has ended, before its parent hears of that: any that had its thread pointer has it alone.
 */
void borrowers_note_end(const struct thread *thread);
void borrowers_forget(struct thread *thread);
/* For the child of a fork, which has none of its parent's threads. */
void borrowers_clear(struct space *space);
/* Leaves the register as it was before the run. */
void borrowers_restore(struct thread *thread);

/* install.c */
struct agents agents_of_run(const struct bundle *bundle, const struct shared_memory *memory);
/* Returns why the agent cannot be loaded, or NULL once it is. */
const char *agent_install(const struct thread *thread);
/* No thread may ever run in the agent or the trampolines again. */
bool agent_remove(const struct thread *thread);
struct agent_thread agent_thread_for(const struct space *space, uint64_t block, offset_t counter);
uint64_t agent_symbol(const struct space *space, const char *name);
uint64_t agent_region(const struct space *space);
uint64_t agent_stub(const struct space *space);
uint64_t agent_liveness(const struct space *space);

/* arm.c. The first returns why it cannot, or NULL. */
const char *module_arm(const struct thread *thread, struct loaded_module *module);
void module_adjust_semaphores(struct space *space, const struct loaded_module *module, int change);
/* No thread of the space may be running. False if a patch could not be taken out. */
__attribute__((warn_unused_result)) bool module_restore(const struct space *space,
                                                        const struct loaded_module *module);
/* Unmaps what tscript has mapped for it. No thread may ever run there again. */
void module_unmap(struct injection *injection, const struct loaded_module *module);
void module_release(struct loaded_module *module);

/* adapters.c. The first returns a descriptor, or -1. */
int adapter_create_file(const struct elf_file *image);
/* Gives the module, which knows its interpreter, its addresses. Returns why it cannot, or NULL. */
const char *adapter_map(const struct thread *thread, struct loaded_module *adapter);
/* Its liveness word becomes a private 0. */
bool adapter_switch_off(struct injection *injection, const struct loaded_module *adapter);
void adapter_unmap(struct injection *injection, const struct loaded_module *adapter);
/* Whether the loader has relocated the file. Before that, none of its code can run. */
bool module_is_relocated(const struct loaded_module *module, const mapping_list *mappings);
/* In a process that was already running, has the held threads set the adapter to work. */
void adapter_wake_threads(const struct thread *thread, const struct loaded_module *adapter);
/* Whether an entry hook that keeps the program from harm has not yet done its work. */
bool adapter_has_yet_to_avert(const struct space *space, const struct loaded_module *adapter);
/* What the adapter is waiting to tell the user, or NULL. */
const char *adapter_complaint(struct arena *arena, const struct space *space,
                              const struct loaded_module *adapter, bool *is_fatal);

/* tracepoints.c. The first links those that the script wants, with their facts in the script's `region`. */
void tracepoints_link(const struct thread *thread, const struct region *region);
void tracepoints_unlink(const struct thread *thread);
/* For REQUEST_PROVIDER. tracepoints_link() must follow. */
void tracepoints_note_provider(const struct thread *thread, uint64_t address, bool leaves);
