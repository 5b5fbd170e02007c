/* One run on a kernel runtime. A driver is what differs between the two: it loads the script's code and
 * undoes it all. The files in attach/ hook that code into the kernel, each for one family of probes. */
#pragma once

#include "abi/kernel.h"
#include "debuginfo/kernel.h"
#include "runtime/control/session.h"

struct kernel_run {
    struct session *session;
    const struct driver *driver;
    bool is_loaded;
    struct bpf_run *bpf;   /* NULL on kmod */
    struct kmod_run *kmod; /* NULL on bpf */
    int device;            /* the module's, which takes the requests of abi/module_interface.h */
    struct btf *types;     /* the kernel's, if attaching has needed them */
    struct kernel kernel;  /* likewise, its description */
    VECTOR(struct probed_file) files;
    bool has_batches; /* of bpf/batches.h */
    bool hands_uprobes_on;
    struct inherited *inherited; /* how bpf does that, or NULL */
    struct shared_memory agent_memory;
    uint64_t doorbell; /* of the requests for call sites, as it was last seen */
    VECTOR(struct call_site_answer) answers;
    int64_t looked_for_ended; /* processes that have such uprobes */
};

struct driver {
    /* Maps the region over `address`. On failure it leaves nothing behind. */
    bool (*load)(struct kernel_run *run, void *address, struct problem *problem);
    /* What it keeps behind each worker. */
    uint64_t (*context_size)(const struct bundle *bundle);
    /* Removes the uprobes of a process that has ended. NULL if the driver sees that for itself. */
    void (*forget_process)(struct kernel_run *run, pid_t pid);
    /* Returns the number of hits that the kernel knows it has missed. */
    uint64_t (*detach_all)(struct kernel_run *run);
    bool (*read)(struct kernel_run *run, void *into, uint64_t address, uint64_t size);
    /* The region has been unmapped. */
    void (*unload)(struct kernel_run *run);
};

extern const struct driver bpf_driver, kmod_driver;

/* mappings.c. Without the kernel's BTF, handlers know only the mappings that have been published. */
void mappings_describe(const struct session *session);

/* symbols.c: copies the kernel's symbols into the region */
bool symbols_load(struct session *session, struct problem *problem);
/* The address of one, or 0. */
uint64_t symbols_find(const char *name);
/* The whole copies that the compiler has made of a function. */
text_list symbols_copies(struct arena *arena, const char *name);
/* From symbols_key() to the uint64_t address of each function. That is 0 if it is hidden, or if several have
 * the name. */
struct map symbols_index_functions(struct arena *arena);
const char *symbols_key(struct arena *arena, const char *module, const char *name);
