/* Runs a bundle: the one entry to `runtime/`. Script output goes to a descriptor, and all else to standard
 * error. */
#pragma once

#include <sys/types.h>

#include "abi/bundle.h"
#include "runtime/select/selection.h"
#include "support/system/host.h"
#include "support/system/process.h"

struct account {
    const char *name, *home;
    uid_t id;
    gid_t group;
};

/* The command of -c. */
struct command {
    const char *program; /* the file to run */
    char **arguments;
    const struct account *user; /* to run it as, or NULL */
};

enum on_full {
    ON_FULL_DEFAULT,
    ON_FULL_WAIT,
    ON_FULL_DROP,
};

/* Takes what a script prints as raw values, and not as text. */
struct tap {
    /* Every probe is attached, and the target is about to go on. */
    void (*armed)(struct tap *tap, pid_t target);
    /* `format` counts from 0 in the bundle's list. The values are a private copy, and may be anything. False
     * leaves the record to be printed. */
    bool (*record)(struct tap *tap, uint32_t format, const uint64_t *values, uint64_t count);
    /* Follows each pass over the rings. `missed` counts the hits so far that were skipped or failed, and the
     * records lost. False ends the run. */
    bool (*drained)(struct tap *tap, uint64_t missed);
    /* Takes a private copy of a struct notice's bytes, which may be anything. It may be NULL itself. */
    void (*notice)(struct tap *tap, const char *bytes, size_t size);
};

struct session;

/* Fires a bundle's PROBE_RECORDED handlers and its timers, in place of live events and the clock. */
struct feed {
    void (*start)(struct feed *feed, struct session *session); /* before the begin probes */
    bool (*play)(struct feed *feed, struct session *session, struct problem *problem);
};

/* Lets a run on the user runtime take over the processes of another, with no hit missed or seen by both.
 * Each has one end of the same pair of SOCK_SEQPACKET sockets, and later successors use the second end again.
 */
struct succession {
    int socket;
    bool is_successor;
};

struct run_options {
    const struct command *command;       /* or NULL */
    pid_list processes;                  /* running ones to attach to, instead of a command */
    struct selection selection;          /* if given, `processes` are those that met it at first */
    struct tap *tap;                     /* or NULL */
    struct feed *feed;                   /* or NULL */
    struct host *host;                   /* where to run, or NULL for here */
    struct buffer *state;                /* if set, receives the globals, and no end probe runs */
    const struct succession *succession; /* or NULL */
    int output;
    const char *output_path;         /* of the file of -o, for when that is rotated; or NULL */
    uint64_t file_bytes, file_count; /* of -S; 0 is no limit */
    const char *listen;              /* the address at which to serve metrics, or NULL */
    int64_t duration;                /* in nanoseconds; 0 is no limit */
    text_list settings;              /* NAME=VALUE, for globals */
    enum on_full on_full;
    int64_t
        longest_wait; /* for room, after which hits drop their records until the next pass; 0 is no limit */
    bool verbose, quiet; /* `quiet` drops the script's warnings */
    bool writes_json;
    bool hides_errors; /* those that do not end the run */
    /* The file of a user's script that is part of a generated one, or NULL. Its first error is not hidden,
     * and its probes have until the end of the run to match. */
    const char *added_file;
};

/* What stands for the first target while no process has met a selection. */
enum {
    NO_TARGET_YET = -1
};

static inline bool run_selects(const struct run_options *options)
{
    return selection_is_given(&options->selection);
}

/* Whether its targets are processes that others have started. */
static inline bool run_attaches(const struct run_options *options)
{
    return options->processes.count || run_selects(options);
}

static inline bool run_has_target(const struct run_options *options)
{
    return options->command || run_attaches(options);
}

/* The processes that it attaches to at its start, parents first. `own` is tscript's. */
static inline pid_list run_family(struct arena *arena, const struct run_options *options, pid_t own)
{
    return selection_family(arena, &options->selection, &options->processes, own);
}

static inline bool run_is_successor(const struct run_options *options)
{
    return options->succession && options->succession->is_successor;
}

/* Splits `text` as a shell would, or hands it to one if it has pipes or the like. */
bool command_parse(struct arena *arena, const char *text, struct command *command, struct problem *problem);

/* `name` may be a number. */
bool command_set_user(struct arena *arena, const char *name, struct command *command,
                      struct problem *problem);

/* False if the run could not start, which `problem` then explains, or if it failed and has said so itself. */
bool runtime_run(const struct bundle *bundle, const struct run_options *options, struct problem *problem);
