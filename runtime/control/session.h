/* One run of a bundle, as the controller sees it. Private to `runtime/`. */
#pragma once

#include "runtime/control/output.h"
#include "runtime/control/target.h"
#include "runtime/shared_memory.h"

struct session;

/* A runtime: where the region comes from, and how event handlers come to run. */
struct backend {
    /* Maps the region over `address`, where there is room for it and its slack. */
    bool (*open)(struct session *session, void *address, struct problem *problem);
    /* The same for the programs' region of a split run. NULL on the user runtime. */
    bool (*open_programs)(struct session *session, void *address, struct problem *problem);
    /* Starts the command, if there is one, and holds it, or attaches to the processes. */
    bool (*prepare)(struct session *session, struct problem *problem);
    bool (*arm)(struct session *session, struct problem *problem);
    /* Does what hits have asked for, in a run that has no supervisor. May be NULL. */
    void (*serve)(struct session *session);
    /* After this, every hit sees what the controller has stored, or the controller sees that it is busy. */
    void (*barrier)(struct session *session);
    void (*disarm)(struct session *session);
    /* NULL where there is no way to. */
    bool (*read_kernel)(struct session *session, void *into, uint64_t address, uint64_t size);
    bool (*call_module)(struct session *session, void *call);
    /* Also after a failed open(). */
    void (*close)(struct session *session);
};

extern const struct backend user_backend, kernel_backend;

struct timer {
    const struct bundle_probe *probe;
    int64_t due;
};

struct session {
    const struct bundle *bundle;
    const struct run_options *options;
    const struct backend *backend;
    void *backend_state;
    struct arena arena;
    struct target target;

    char *image; /* the controller's handlers, followed by the region */
    size_t mapping_size;
    struct region region;
    struct shared_memory
        programs;         /* what in-process handlers work on: that region, or in a split run their own */
    char *programs_image; /* in a split run: a copy of the image, followed by their region */
    VECTOR(const struct region *) regions; /* the first, and in a split run the programs' */
    struct control_context *context;
    bool holds_locks;
    int64_t lock_deadline;

    struct output output;
    uint64_t *record; /* a private copy of the one being read */
    VECTOR(struct ring_reader) readers;

    uint32_t epoch;
    bool hits_are_over;
    uint64_t merged_at;   /* the pools' size at the last merge */
    offset_t last_notice; /* that the tap has had */
    VECTOR(struct timer) timers;
    struct channels *channels;
    struct metrics *metrics; /* NULL without --listen */
    struct visits *visits;
    struct maps_keeper *maps_keeper; /* NULL if there is none, or the supervisor has it */
};

/* handlers.c: the controller's own code */
bool handlers_load(struct session *session, struct problem *problem);
void handlers_unload(struct session *session);
/* Sets the function pointer at `function` to the code of this name, or to NULL. */
void handlers_find(const struct session *session, const char *name, void *function);
void handlers_run(struct session *session, const struct bundle_probe *probe);
/* The same for a process probe, or with no `subject` for any other. */
void handlers_run_for(struct session *session, const struct bundle_probe *probe,
                      const struct subject *subject);
void handlers_scatter(struct session *session);
void handlers_merge(struct session *session, const struct region *region, offset_t worker, uint32_t side);

/* regions.c: questions about both regions of a split run, or the one of any other */
uint64_t regions_losses(const struct session *session, enum loss loss);
uint64_t regions_errors(const struct session *session);
/* How much of its pool the fuller one has handed out. */
uint64_t regions_most_used(const struct session *session);
/* Whether the script has asked to stop in either. The other then lets no more hits in. */
bool regions_share_stop(const struct session *session);
const struct region *regions_with_maps(const struct session *session);

/* drain.c. Moves what event handlers have printed to the output. Returns whether there was any. */
bool drain_rings(struct session *session);
void drain_flush(struct session *session);

/* shards.c */
void shards_start(struct session *session);
/* Brings the globals up to date, while event handlers go on. */
void shards_merge(struct session *session);
void shards_merge_if_crowded(struct session *session);
/* Lets no more hits in, waits for those in flight, and merges. */
void shards_stop(struct session *session);

/* clocks.c. The second follows leap seconds, and a time daemon that starts during the run. */
bool clocks_describe(struct session *session, struct problem *problem);
void clocks_refresh(const struct session *session);

/* settings.c: -G */
bool settings_apply(struct session *session, struct problem *problem);

/* summary.c. Says what was skipped, lost or never matched. False if that makes the run a failure. */
bool summary_report(struct session *session);
/* For attached processes: says at once which probes have matched nothing so far. */
void summary_warn_unmatched(struct session *session);
uint64_t summary_skipped(const struct session *session);
/* One word for a reason to skip a hit. NULL for a loss of another kind. */
const char *summary_skip_name(enum loss loss);
