/* What differs between the two kernel runtimes. backend.c has all that they share. */
#pragma once

#include "runtime/control/session.h"

/* One place to run one probe's handler. */
struct hook {
    size_t probe;
    /* For a marker: */
    const char *path;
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
    /* Returns the number of hits that the kernel knows it has missed. */
    uint64_t (*detach_all)(void *state);
    bool (*read)(void *state, void *into, uint64_t address, uint64_t size);
    /* The region has been unmapped. */
    void (*unload)(void *state);
};

extern const struct driver bpf_driver, kmod_driver;

/* uprobes.c */
struct uprobes {
    struct session *session;
    const struct driver *driver;
    void *driver_state;
    VECTOR(struct probed_file) files;
};

/* Attaches to the markers of a file that one process has just mapped. */
bool uprobes_attach_process(struct uprobes *uprobes, pid_t pid, const char *path, struct problem *problem);
void uprobes_forget_process(struct uprobes *uprobes, pid_t pid);
/* With no command: attaches for every process, in the files that probes name or that running processes map.
 */
bool uprobes_attach_everywhere(struct uprobes *uprobes, struct problem *problem);

/* symbols.c: copies the kernel's function names into the region */
bool symbols_load(struct session *session, struct problem *problem);
