/* A traced address space and its threads, as the in-process runtime sees them.
 *
 * `runtime/follow/` stops threads and says what has happened to them. The functions here then load the agent,
 * give each thread its block, patch files and repair faults. Unless it says otherwise, a function that takes
 * a thread needs it stopped.
 *
 *   space.c     spaces, and the threads in them      install.c  the agent in a space
 *   arm.c       changing one file's code             adapters.c the adapter in an interpreter
 *   signals.c   faults, and signals during a hit     inject.c   system calls made by a stopped thread */
#pragma once

#include <signal.h>

#include "abi/agent.h"
#include "arch/patch/trampoline.h"
#include "runtime/inprocess/inject.h"
#include "runtime/inprocess/interruption.h"
#include "runtime/inprocess/moved.h"
#include "runtime/inprocess/plan.h"
#include "runtime/shared_memory.h"

/* What the agents in all the spaces of one run share. */
struct agents {
    const struct bundle *bundle;
    const struct shared_memory *memory;
    int64_t clock_offset; /* of clock_gettime in the vDSO */
    address_list free_workers;
};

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
    struct plan_use *use;         /* in which it is counted, or NULL */
    uint64_t inode, bias;
    uint64_t low, high;
    bool wants_uprobes, has_semaphores_up;
    struct trampolines trampolines; /* its address is 0 if nothing was patched */

    /* An adapter is a module too, which comes and goes with its interpreter's. */
    uint64_t adapter;                  /* the bias of this module's, or 0 */
    struct loaded_module *interpreter; /* NULL unless this is an adapter */
};

/* An address space. Threads share one, and so do a vfork's parent and child. */
struct space {
    struct agents *agents;
    VECTOR(struct thread *) threads;
    int references;
    int memory;     /* /proc/PID/mem */
    uint64_t agent; /* address of its code, or 0 if there is no agent here */
    uint64_t process;
    address_list blocks, free_blocks; /* addresses of struct agent_thread */
    VECTOR(struct extent) batches;    /* the mappings that hold them */
    VECTOR(struct loaded_module *) modules;
    struct stat program;
    struct moved_gate gate;
    bool has_brakes_on;      /* those of its trampolines */
    uint64_t former_block;   /* a block that an earlier run left, whose trampolines may still need one */
    uint64_t sequel_code;    /* the address of a copy, or 0 */
    bool is_pending;         /* it was running when it was seized, and has not been looked at yet */
    bool lacks_plans;        /* it has mapped a file whose plan is still being made */
    bool had_generated_code; /* when it was first looked at */
    bool has_lent;           /* so it may have threads that we do not know */
    bool is_left;            /* all that could be undone has been */
};

struct thread {
    pid_t tid, pid;
    struct space *space; /* or NULL */
    uint64_t block;      /* the address of its struct agent_thread, or 0 */
    offset_t worker;
    struct moved_fault fault;
    unsigned missed_preemptions; /* in a row */
    bool is_held;                /* stopped outside the agent, while its code is changed */
    bool stops_at_calls;
    struct interruption interruption;
};

/* space.c. A new space has one reference, and each thread in it is another. */
struct space *space_new(struct agents *agents, pid_t tid);
/* For the child of a fork, whose thread keeps its parent's block. */
struct space *space_copy(const struct space *original, pid_t pid, uint64_t kept_block);
void space_release(struct space *space);
/* A held thread that is fit to make system calls, or NULL. */
struct thread *space_choose_held(const struct space *space);

/* These two need no stop. Leaving gives up the thread's worker and its block. */
void thread_join(struct thread *thread, struct space *space);
void thread_leave(struct thread *thread);
/* Gives it a block and a worker, if its space has an agent. */
void thread_set_up(struct thread *thread);
/* Ends its stop. Only this may, as the thread may have to stop at system calls. */
void thread_resume(const struct thread *thread, int signal);
bool thread_is_in_agent(const struct thread *thread);
/* Unless it is in a system call there. */
bool thread_is_in_trampoline(const struct thread *thread);
/* While it is off, its hits are skipped, as are those of the threads and processes that it starts. */
void thread_switch_off(const struct thread *thread);
void thread_switch_on(const struct thread *thread);
/* Passes each address at which a held thread will go on through `move`: its own, and those that signal
 * handlers will return to. */
void thread_move(const struct thread *thread, uint64_t (*move)(uint64_t address, void *data), void *data);

/* signals.c. Returns the signal to deliver, or 0. */
int signals_handle(struct thread *thread, int signal);
/* Has a thread that is in the agent make a system call as it leaves. */
bool signals_call_after_hit(const struct thread *thread);

/* install.c */
struct agents agents_of_run(const struct bundle *bundle, const struct shared_memory *memory);
/* Returns why the agent cannot be loaded, or NULL once it is. */
const char *agent_install(const struct thread *thread);
/* No thread may ever run in the agent or the trampolines again. */
bool agent_remove(const struct thread *thread);
struct agent_thread agent_thread_for(const struct space *space, uint64_t block, offset_t counter);
uint64_t agent_stub(const struct space *space);
uint64_t agent_liveness(const struct space *space);

/* arm.c. The first returns why it cannot, or NULL. */
const char *module_arm(const struct thread *thread, struct loaded_module *module);
void module_adjust_semaphores(const struct space *space, const struct loaded_module *module, int change);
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
void adapter_unmap(struct injection *injection, const struct loaded_module *adapter);
/* In a process that was already running, has the held threads set the adapter to work. */
void adapter_wake_threads(const struct thread *thread, const struct loaded_module *adapter);
/* Whether an entry hook that keeps the program from harm has not yet done its work. */
bool adapter_has_yet_to_avert(const struct space *space, const struct loaded_module *adapter);
/* What the adapter is waiting to tell the user, or NULL. */
const char *adapter_complaint(struct arena *arena, const struct space *space,
                              const struct loaded_module *adapter, bool *is_fatal);
