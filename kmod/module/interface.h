/* The module's two interfaces: to the loader in user space, and to the script's object that is linked into
 * it. A bundle holds a built module, so the first may only grow. The includer provides uint64_t and its kin.
 */
#pragma once

enum tscript_way {
    TSCRIPT_TRACEPOINT,
    TSCRIPT_KPROBE,
    TSCRIPT_KRETPROBE,
    TSCRIPT_UPROBE,
    TSCRIPT_SAMPLE,
    TSCRIPT_WAYS,
};

struct tscript_attach {
    uint64_t way;
    uint64_t handler;                        /* its number in the bundle's probes */
    uint64_t period;                         /* of samples, in nanoseconds */
    uint64_t offset, semaphore_offset, site; /* of a uprobe: two places in the file, and one in the region */
    int64_t pid;                             /* of a uprobe: -1 for every process */
    char name[512];                          /* a tracepoint, a symbol, or a path */
};

struct tscript_read {
    uint64_t into, address, size;
};

enum {
    TSCRIPT_MAX_READ = 8
};

#define TSCRIPT_ATTACH _IOW('T', 0xa0, struct tscript_attach)
#define TSCRIPT_DETACH_ALL _IOR('T', 0xa1, uint64_t) /* gives the number of hits that the kernel missed */
#define TSCRIPT_READ _IOW('T', 0xa2, struct tscript_read)

/* The script's object defines this. `values` are the operands, or with a site, a struct pt_regs. */
void script_hit(uint64_t handler, uint64_t cpu, const uint64_t *values, uint64_t site);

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
};

/* The module defines these. */
extern char *tscript_region;
void *tscript_context(uint64_t worker_number);
int64_t tscript_fact(uint64_t fact);
/* `may_wait` lets it wait for a page of user memory to come in. */
int64_t tscript_read(uint64_t is_kernel, uint64_t may_wait, void *into, uint64_t address, uint64_t size);
