/* A driver is what differs between the two kernel runtimes. backend.c runs one, with the help of the files
 * whose functions follow it here. */
#pragma once

#include <string.h>

#include "abi/kernel.h"
#include "runtime/control/session.h"

/* One place to run one probe's handler. */
struct hook {
    size_t probe;
    const char *symbol; /* of a function, if it is not the attachment's */
    /* For a marker: */
    const char *path;
    bool is_in_adapter;
    uint64_t offset, semaphore_offset; /* in the file */
    offset_t site;
    pid_t pid; /* -1 for every process */
};

struct driver {
    /* Returns its state, with the region mapped over `address`. NULL on failure, with nothing left behind. */
    void *(*load)(struct session *session, void *address, struct problem *problem);
    /* What it keeps behind each worker. */
    uint64_t (*context_size)(const struct bundle *bundle);
    /* On failure, errno is ESRCH if the process has gone. */
    bool (*attach)(void *state, const struct hook *hook, struct problem *problem);
    /* Removes the uprobes of a process that has ended. NULL if the driver sees that for itself. */
    void (*forget_process)(void *state, pid_t pid);
    /* Returns the number of hits that the kernel knows it has missed. */
    uint64_t (*detach_all)(void *state);
    bool (*read)(void *state, void *into, uint64_t address, uint64_t size);
    /* The region has been unmapped. */
    void (*unload)(void *state);
};

extern const struct driver bpf_driver, kmod_driver;

static inline const char *hook_symbol(struct arena *arena, const struct hook *hook,
                                      struct attachment attachment)
{
    attachment.name = hook->symbol ? hook->symbol : attachment.name;
    return attachment_symbol(arena, &attachment);
}

/* All zeros for a function that was found by its name. */
static inline struct code_detail function_detail(const struct attachment *function)
{
    struct code_detail detail = {0};
    if (function->detail.size == sizeof detail)
        memcpy(&detail, function->detail.bytes, sizeof detail);
    return detail;
}

/* uprobes.c */
struct uprobes {
    struct session *session;
    const struct driver *driver;
    void *driver_state;
    VECTOR(struct probed_file) files;
};

/* Attaches to the markers of a file that one process has just mapped. `adapter` is the path of the file's
 * adapter, without which the markers that it supplies are left out. */
bool uprobes_attach_process(struct uprobes *uprobes, pid_t pid, const char *path, const char *adapter,
                            struct problem *problem);
void uprobes_forget_process(struct uprobes *uprobes, pid_t pid);
/* With no command: attaches for every process, in the files that probes name or that running processes map.
 */
bool uprobes_attach_everywhere(struct uprobes *uprobes, struct problem *problem);

/* symbols.c: copies the kernel's symbols into the region */
bool symbols_load(struct session *session, struct problem *problem);
/* The address of one, or 0. */
uint64_t symbols_find(const char *name);
/* The whole copies that the compiler has made of a function. */
text_list symbols_copies(struct arena *arena, const char *name);

/* perf.c: the event of a PROBE_SAMPLE or PROBE_PERF. `pid` is -1 for one on each CPU. */
struct perf_request {
    struct perf_detail event;
    pid_t pid;
};

/* Calls `open`, which sets errno if it fails, once or else for each thread of the target. */
bool perf_attach(struct session *session,
                 bool (*open)(void *state, const struct hook *hook, const struct perf_request *request),
                 void *state, const struct hook *hook, struct problem *problem);
