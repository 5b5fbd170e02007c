/* Another machine, which a script is compiled for and then runs on. Wherever a host may be given, NULL is
 * this machine. `tools/remote/` makes one. All that a host says is untrusted. */
#pragma once

#include <stdint.h>

#include "support/problem.h"
#include "support/vector.h"

struct arch;
struct bundle;
struct run_options;

/* Each is answered by the function that would answer it here. The subject follows the colon. */
enum host_question {
    ASK_FILE,          /* the path of a program or library: its name */
    ASK_PROGRAM,       /* the same for a program alone: its name */
    ASK_MATCHES,       /* the ELF files that match: a glob */
    ASK_LIBRARIES,     /* a program and its libraries: its path */
    ASK_PROCESS_FILES, /* those that the first process of -x maps */
    ASK_DEBUG_FILES,   /* the separate debug file and the one that dwz shares, or "": a program's path */
    ASK_MODULE_FILES,  /* the BTF files of loaded modules: a glob */
    ASK_KERNEL_DEBUG,  /* the files that may have DWARF: a module, or "" */
    ASK_KERNEL_CONFIG,
    ASK_TRACEPOINTS,   /* tracefs's list */
    ASK_TRACE_FORMAT,  /* its description of one: a name */
    ASK_OBSTACLE,      /* why it cannot be used: a runtime's name */
    ASK_UPROBE_REASON, /* why the targets cannot be probed from inside */
    ASK_SLOW_CLOCK,    /* something, if reading the time takes a system call */
    ASK_FOREIGN,       /* something, if a target belongs to another user */
    ASK_COUNTER,       /* why it cannot be recorded: a context's name */
    ASK_STATE_DUMP,    /* see tools/live/host_dump.h */
};

struct host {
    const char *label;          /* as the user named it */
    const char *name, *release; /* as it names itself and its kernel */
    const struct arch *arch;
    uint32_t cpu_count;
    int64_t clock_offset; /* its wall-clock time, less its monotonic time */
    int64_t time;         /* its monotonic time, when it sent what a tap was last given */

    text_list (*ask)(struct host *host, struct arena *arena, enum host_question question,
                     const char *subject);
    /* A path here with the content of its file. NULL with a problem if that cannot be read. */
    const char *(*fetch)(struct host *host, const char *path, struct problem *problem);
    /* runtime_run() comes here. */
    bool (*run)(struct host *host, const struct bundle *bundle, const struct run_options *options,
                struct problem *problem);
};

/* For a question that has one answer or none. */
static inline const char *host_ask_one(struct host *host, struct arena *arena, enum host_question question,
                                       const char *subject)
{
    text_list answers = host->ask(host, arena, question, subject);
    return answers.count ? answers.items[0] : NULL;
}

static inline const char *host_file(struct host *host, const char *path, struct problem *problem)
{
    return host ? host->fetch(host, path, problem) : path;
}
