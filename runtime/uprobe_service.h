/* What a kernel runtime does for the supervisor. The supervisor is a fork of the controller, and calls these
 * in its own copy of the run, so a process that needs uprobes never waits for the controller. */
#pragma once

#include "support/problem.h"
#include "support/system/process.h"

struct uprobe_request {
    pid_t pid;
    pid_t carrier;       /* the thread that they go with, where they go with one; 0 for any */
    const char *path;    /* of a file that the process has mapped, or may map */
    const char *adapter; /* the path of that file's adapter, or NULL */
    bool is_for_one;     /* the file must not be probed in any other process */
    bool borrows_memory; /* as after vfork, so it needs only the uprobes that choose by process */
    pid_list patched;    /* processes in which another run of tscript may have jumps */
    int channel;         /* the work is given up once channel_is_closed() */
    struct arena *arena;
    text_list warnings;
    bool needs_cover; /* is set if the uprobes work only after the next cover() */
};

enum covering {
    COVER_ONCE,      /* with the uprobes that the thread has not been given yet */
    COVER_AFRESH,    /* with all */
    COVER_FROM_EXEC, /* for the command, which is still a copy of tscript */
    COVER_NO_MORE,   /* only for a module, in a run with a selection */
};

struct uprobe_service {
    void *owner;
    /* Whether the sites are so many that each process had better get them by itself. Then start() can be left
     * out. */
    bool (*prefers_ptrace)(void *owner);
    /* Comes before the rest. Returns whether the kernel can hand uprobes on to a target's children. */
    bool (*start)(void *owner);
    /* If it can, one request serves all the threads that are covered, and all that those start. */
    bool (*attach)(void *owner, struct uprobe_request *request, struct problem *problem);
    bool (*cover)(void *owner, const pid_list *threads, enum covering way, struct problem *problem);
    /* Attaches the uprobes that tail calls are waiting for, and returns whether they need a cover(). The hits
     * go on with the answers, or once their patience is over. */
    bool (*probe_call_sites)(void *owner, int64_t patience);
    void (*answer_call_sites)(void *owner);
    /* For a process whose carrier is ending. Its next requests are then carried out afresh. */
    void (*forget_carrier)(void *owner, pid_t pid);
    void (*forget_process)(void *owner, pid_t pid);
    /* For a process that lives on. Its uprobes are gone when this returns. */
    void (*release_process)(void *owner, pid_t pid);
    /* No target maps the file any more. `adapter` may be NULL. False if a process that has unmapped it still
     * has its uprobes, and would get them twice. */
    bool (*forget_file)(void *owner, const char *path, const char *adapter);
    /* Takes the uprobes out of the targets, and then frees them, which is slow. */
    void (*finish)(void *owner);
};
