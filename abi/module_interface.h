/* The module's two interfaces: to the loader in user space, and to the script's object that is linked into
 * it. The includer provides uint64_t and its kin.
 */
#pragma once

enum tscript_way {
    TSCRIPT_TRACEPOINT,
    TSCRIPT_KPROBE,
    TSCRIPT_KRETPROBE,
    TSCRIPT_UPROBE,
    TSCRIPT_WAYS,
};

struct tscript_attach {
    uint64_t way;
    uint64_t handler; /* its number in the bundle's probes */
    /* Of a uprobe: two places in the file, and one in the region. A kprobe has the first. */
    uint64_t offset, semaphore_offset, site;
    uint64_t most_calls; /* of a kretprobe: those in progress at once, or 0 */
    int64_t pid;         /* of a uprobe: -1 for every process, or TSCRIPT_TARGETS */
    char name[512];      /* a tracepoint, a symbol, or a path */
};

/* A performance event on each CPU, or on one thread and those that it starts. */
struct tscript_perf {
    uint64_t handler;
    int64_t pid; /* -1 for each CPU */
    uint64_t type, config, period, is_frequency;
    uint64_t counter; /* its number plus one, if it is only to be read */
    uint64_t breakpoint_type, breakpoint_address, breakpoint_length;
};

/* As in struct nf_hook_ops. */
struct tscript_netfilter {
    uint64_t handler;
    int64_t family, hook, priority;
};

/* A process for the uprobes that are attached from now on. */
struct tscript_target {
    int64_t thread;     /* any of its own */
    uint64_t from_exec; /* its hits count only once it has called exec */
    uint64_t leaves;    /* it is no longer one */
};

struct tscript_read {
    uint64_t into, address, size;
};

enum {
    TSCRIPT_TARGETS = -2, /* those of TSCRIPT_ADD_TARGET, and their later descendants */
    TSCRIPT_MAX_READ = 8,
    TSCRIPT_OPERANDS = 12,
    TSCRIPT_COUNTERS = 16,
    TSCRIPT_OWN_TASK = 0x7461736b /* a read of no bytes here gives the address of the caller's task */
};

#define TSCRIPT_ATTACH _IOW('T', 0xa0, struct tscript_attach)
#define TSCRIPT_DETACH_ALL _IOR('T', 0xa1, uint64_t) /* gives the number of hits that the kernel missed */
#define TSCRIPT_READ _IOW('T', 0xa2, struct tscript_read)
#define TSCRIPT_ATTACH_PERF _IOW('T', 0xa3, struct tscript_perf)
#define TSCRIPT_ADD_TARGET _IOW('T', 0xa4, struct tscript_target)
#define TSCRIPT_FORGET_FILE _IOW('T', 0xa5, struct tscript_attach) /* removes the uprobes of `name` */
#define TSCRIPT_ATTACH_NETFILTER _IOW('T', 0xa6, struct tscript_netfilter)
#define TSCRIPT_CALL_C _IO('T', 0xa7) /* takes a struct tscript_call, and gives it back */

struct tscript_hit {
    uint64_t handler;
    const uint64_t *operands; /* NULL for none */
    const void *registers;    /* a struct pt_regs, or NULL */
    uint64_t address;         /* of what is probed in the kernel, or 0 */
    uint64_t site;            /* of a uprobe */
    uint64_t *verdict;        /* if set, receives the last operand as the handler leaves it */
    uint64_t is_entry;        /* of a function of the kernel, which has not run an instruction yet */
};

struct tscript_sizes {
    uint64_t region, context, contexts_per_cpu;
};

/* The script's object defines these. */
void script_hit(const struct tscript_hit *hit, uint64_t cpu);
extern const struct tscript_sizes script_sizes;

enum tscript_fact {
    TSCRIPT_PID,
    TSCRIPT_TID,
    TSCRIPT_PPID,
    TSCRIPT_UID,
    TSCRIPT_GID,
    TSCRIPT_EUID,
    TSCRIPT_EGID,
    TSCRIPT_CPU,
    TSCRIPT_TASK,
    TSCRIPT_NAME, /* its address */
    TSCRIPT_WALL_CLOCK,
    TSCRIPT_STEADY_CLOCK,
    TSCRIPT_USER_REGISTERS, /* their address, or 0 */
    TSCRIPT_ARGUMENTS_START,
    TSCRIPT_ARGUMENTS_END,
};

/* The module defines these. */
extern char *tscript_region;
void *tscript_context(uint64_t worker_number);
int64_t tscript_fact(uint64_t fact);
/* `may_wait` lets it wait for a page of user memory to come in. */
int64_t tscript_read(uint64_t is_kernel, uint64_t may_wait, void *into, uint64_t address, uint64_t size);
/* Only where a read may wait. */
void tscript_nap(void);
int64_t tscript_write(uint64_t address, const void *from, uint64_t size);
int64_t tscript_raise(uint64_t signal);
/* From `registers` if there are any, or else from the caller. Returns the number of frames. */
uint64_t tscript_stack(const void *registers, uint64_t *into, uint64_t most);
int64_t tscript_read_counter(uint64_t counter, uint64_t *into);
