/* What the supervisor and the agent inside a target must agree on. The offsets are for the agent's assembly.
 */
#pragma once

#define AGENT_DEFERRED 328
#define AGENT_SELF 336
#define AGENT_TARGET_STACK 344
#define AGENT_ALIVE 352
#define AGENT_PROGRAMS_BASE 360
#define AGENT_COLD_CALL 368

/* Values of `active`. A program that keeps something of its own where the block should be has neither. */
#define AGENT_IDLE 0x7c5d1e00
#define AGENT_BUSY 0x7c5d1e10

/* The bit of `deferred` that says that the thread has borrowed its base. It is SIGKILL's, which never waits.
 */
#define AGENT_BORROWED_BIT 8

/* The liveness word is a robust futex of the supervisor's. These bits hold its thread id while it lives. */
#define AGENT_ALIVE_MASK 0x3fffffff
/* Whenever they no longer do, this bit is set. */
#define AGENT_ENDED_BIT 30
/* The supervisor clears that word itself to end the run. Another, so many bytes on, stays set until it exits.
 */
#define AGENT_PRESENT 8

/* After a handler's name, it makes a second one for a light handler: see codegen/agent_calls.h. */
#define LIGHT_SUFFIX ".light"

#ifndef __ASSEMBLER__

#include "abi/builtin_numbers.h"
#include "abi/cgroups.h"
#include "abi/tail_calls.h"

enum {
    AGENT_NAME_BYTES = 16,
    AGENT_COLD_ARGUMENTS = 6,
    AGENT_RANGES = 160,
    AGENT_CGROUPS = 8,
    HOOK_ARGUMENTS = 6,
};

/* A hit makes no system call, since the program may at any time install a filter that kills it for one. It
 * asks the supervisor: it fills in its request, rings the region's doorbell, and spins. The supervisor polls
 * the doorbell, and stops a thread that would spin for long. */
enum request_kind {
    REQUEST_NONE,
    REQUEST_MODULES,  /* to look at the process's files again. With 1, the thread is about to use ptrace. */
    REQUEST_LOCK,     /* to wait while the lock at this offset has this owner. 0 says to give up. */
    REQUEST_ROOM,     /* to wait while the ring has this tail */
    REQUEST_IDS,      /* to fill in `ids`, from now on also these of enum more_ids */
    REQUEST_RANGES,   /* to bring `readable` up to date. 0 says that this address cannot be read. */
    REQUEST_WRITE,    /* to copy to this address from that one, so many bytes */
    REQUEST_USER,     /* to hear that the process is about to become this user */
    REQUEST_MEMORY,   /* to map all that the pool has handed out */
    REQUEST_FILTER,   /* to hear that a seccomp filter is coming */
    REQUEST_CODE,     /* to hear that the process makes memory executable */
    REQUEST_MOVE,     /* to hear that the process opens a file by which it can move threads between cgroups */
    REQUEST_TIME,     /* to give the steady time, or with 1 that since 1970 */
    REQUEST_CLOCK,    /* to bring `clock_lead` up to date */
    REQUEST_FOLLOW,   /* to probe the exits of the function at this address. Gives an enum followed. */
    REQUEST_CPU,      /* to give the number of the thread's CPU, and fill in `cpu_place` if it can */
    REQUEST_PROVIDER, /* to hear that LTTng registers the provider described here, or with 1 drops this entry
                       */
};

struct agent_request {
    uint32_t kind, serial;
    uint64_t arguments[3];
    int64_t result;
    uint32_t answered; /* the serial of the request that `result` is for */
};

enum more_ids {
    IDS_NAMESPACES = 1 << 0,
    IDS_PLACEMENT = 1 << 1,
};

struct agent_cgroup {
    uint64_t id;
    char path[CGROUP_PATH_BYTES];
};

struct agent_ids {
    uint32_t ppid, uid, gid, euid, egid;
    uint32_t generation; /* they may be used again while this is the process's, which is never 0 */
    uint32_t more;       /* which of the rest are there */
    uint32_t namespaces[NAMESPACE_KINDS]; /* their inodes, or 0 */
    uint32_t own_pid, own_tid;
    uint32_t cgroup; /* its place among the process's */
};

/* A thread's block, in private memory. The agent's stack ends here, and scratch memory follows. */
struct agent_thread {
    struct context context;
    uint32_t active;   /* AGENT_BUSY while a trampoline is in the agent */
    uint64_t deferred; /* signals that the supervisor holds back until this hit ends */
    uint64_t self, target_stack;
    uint64_t alive;         /* address of the liveness word */
    uint64_t programs_base; /* what to put back, after a hit that has borrowed the base */
    uint64_t cold_call[1 + AGENT_COLD_ARGUMENTS]; /* for agent_call_cold: a function and its arguments */
    uint64_t reentries;                           /* address of the counter for hits that find `active` set */
    uint64_t finish;                              /* address of agent_finish_hit */
    uint64_t process;
    uint64_t trusted_span; /* of addresses that are loaded from without a look at `readable` */
    int64_t pid, tid;
    char name[AGENT_NAME_BYTES];
    uint64_t hash_multiplier; /* for a light handler, which would take four instructions to make it */
    struct agent_ids ids;
    /* Where no instruction gives the CPU's number: where the kernel keeps it up to date, or 0; and the last
     * answer */
    uint64_t cpu_place;
    int64_t last_cpu, last_cpu_time;
    struct agent_request request;
};

/* How the target last set up a signal that a bad read can raise. */
struct fault_action {
    uint64_t handler, flags;
};

struct address_range {
    uint64_t start, end;
};

/* A thread that has no register to point to its block. Its hits borrow one. The list of them is a hash table,
 * where a search goes on to the following places until one has never been used. */
struct borrower {
    uint64_t key;   /* from borrower_key(), or one of the two below */
    uint64_t block; /* 0 if it has none */
};

enum {
    BORROWER_NEVER_USED,
    BORROWER_GONE,
};

enum {
    BORROWER_BITS = 15,
    BORROWER_SHIFT = 12, /* threads' stacks are at least so far apart */
    AGENT_BORROWERS = 1 << BORROWER_BITS,
    /* From struct agent_process, in the same mapping. A hit stores the low byte of that address in `active`.
     */
    BORROWERS_OFFSET = MAPPING_ALIGNMENT + AGENT_BUSY - AGENT_IDLE,
    AGENT_PROCESS_BYTES = BORROWERS_OFFSET + AGENT_BORROWERS * sizeof(struct borrower),
};

static inline uint64_t borrower_key(uint64_t thread_pointer)
{
    return ~thread_pointer;
}

static inline uint64_t borrower_home(uint64_t key)
{
    return (~key >> BORROWER_SHIFT) % AGENT_BORROWERS;
}

/* As a program starts, glibc's loader calls its hook twice: before it maps the libraries, and after. No
 * constructor has run by then, so there is no new filter and no signal handler. This one request can
 * therefore wake the supervisor, which it does by raising LOADER_SIGNAL. Untraced, that does nothing. */
enum loader_stage {
    LOADER_RUNNING, /* or unknown */
    LOADER_STARTING,
    LOADER_MAPPING,
    LOADER_SIGNALLING,
};

enum {
    LOADER_SIGNAL = 23 /* SIGURG */
};

/* In the private memory of each target. */
struct agent_process {
    uint64_t borrow;        /* address of agent_borrow_base, which trampolines find here */
    uint64_t clock_gettime; /* in the vDSO, or 0 if the supervisor must tell the time */
    int64_t pid;
    struct fault_action segv, bus;
    uint64_t arguments_start, arguments_end;
    uint64_t mapped;    /* how much of the region is */
    int64_t clock_lead; /* of its monotonic clock over the steady one, in a time namespace */
    int64_t told_wall_time, told_steady_time; /* when it last did */
    uint32_t clock_lead_is_stale;
    uint32_t ids_generation;
    uint32_t may_borrow, seeks_block;
    uint32_t has_strangers; /* threads that the supervisor will never list, so none waits for that */
    uint32_t is_barred;     /* another user could read what its hits would gather */
    uint32_t loader_stage;
    uint64_t readable_count;
    _Alignas(CACHE_LINE_BYTES) uint64_t hooks_running;    /* counts the threads that are in an entry hook */
    _Alignas(CACHE_LINE_BYTES) struct agent_thread spare; /* for threads that get no block */
    struct agent_thread untold;                           /* and for those that cannot be told apart */
    struct address_range readable[AGENT_RANGES];          /* in order */
    uint64_t answers[ANSWER_ROWS][ANSWER_WAYS];           /* to REQUEST_FOLLOW */
    /* The latest that its threads have been in. A move takes a new place, as a hit may be reading the old. */
    struct agent_cgroup cgroups[AGENT_CGROUPS];
    uint32_t next_cgroup;
};

/* An entry hook is a function of an adapter that runs on each entry to one of the interpreter's, on the
 * interpreter's own stack. This is its first argument. The second is a way into that function which goes past
 * the hook. */
struct hooked_call {
    uint64_t arguments[HOOK_ARGUMENTS];
    uint64_t frame_pointer, return_address;
};

#define AGENT_FIELD_IS_AT(field, offset) \
    _Static_assert(offsetof(struct agent_thread, field) == (offset), "the assembly relies on this")
AGENT_FIELD_IS_AT(deferred, AGENT_DEFERRED);
AGENT_FIELD_IS_AT(self, AGENT_SELF);
AGENT_FIELD_IS_AT(target_stack, AGENT_TARGET_STACK);
AGENT_FIELD_IS_AT(alive, AGENT_ALIVE);
AGENT_FIELD_IS_AT(programs_base, AGENT_PROGRAMS_BASE);
AGENT_FIELD_IS_AT(cold_call, AGENT_COLD_CALL);
_Static_assert(sizeof(struct agent_process) <= MAPPING_ALIGNMENT, "the list has pages of its own");
_Static_assert(sizeof(struct agent_thread) <= CONTEXT_BYTES, "scratch memory starts there");

#endif
