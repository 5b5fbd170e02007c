/* All that a compilation depends on, but for the script, the tapsets and the files that it probes. */
#pragma once

#include "codegen/codegen.h"
#include "runtime/runtime.h"

/* What a compilation is to give. The numbers from 1 to 4 are those of -p. */
enum compile_goal {
    GOAL_RUN,        /* a bundle to run at once, so its runtime must suit the target and this user */
    GOAL_PARSED,     /* the script as text, once it is parsed */
    GOAL_ELABORATED, /* the same with its types, and with what it needs from the tapsets */
    GOAL_IR,
    GOAL_BUNDLE,    /* a bundle to keep, which gets its target when it is run */
    GOAL_POINTS,    /* the points that the script's probes match, as for -l */
    GOAL_VARIABLES, /* the same with their variables, as for -L */
};

/* What a listing shows in place of a point's matches. */
enum library_part {
    PART_NONE,
    PART_FAMILIES,
    PART_ALIASES,
    PART_FUNCTIONS,
};

struct probes;

/* For a script whose events do not come from a live machine, as in a replay. Its handlers run in the
 * controller, so no runtime is chosen. */
struct compile_hooks {
    struct probes *probes; /* the compiler sets these up, and resolves the script's points with them */
    void (*before_tapsets)(struct compile_hooks *hooks, struct library *library);
    void (*after_tapsets)(struct compile_hooks *hooks, struct library *library);
    void (*before_codegen)(struct compile_hooks *hooks, struct program *program);
};

struct compile_options {
    struct arena *arena;           /* owns the compilation and its results */
    const struct run_options *run; /* for its target, its host and `verbose` */
    struct compile_hooks *hooks;   /* or NULL */
    enum compile_goal goal;
    const char *program; /* where points that name no file are looked for; NULL for the run's target */
    enum library_part listed_part;
    text_list arguments, include_folders, definitions;
    const char *systemtap_version;            /* for conditionals, or NULL */
    const char *kernel_release, *kernel_root; /* NULL for the running kernel */
    /* The machine to compile for, or NULL for the run's. With hooks, that which the events come from. */
    const struct arch *machine;
    struct signing signing;
    bool guru, skips_badvars, merges, hides_unread_globals, fails_on_warnings;
    bool may_split; /* see codegen/split/split.h */
    bool runtime_is_given;
    enum runtime_kind runtime;
    struct limits limits;
};

/* For a run on this machine, with no target. */
static inline struct compile_options compile_defaults(struct arena *arena)
{
    return (struct compile_options){.arena = arena, .run = arena_new(arena, struct run_options)};
}

/* Whether programs are looked for in `kernel_root` too. A run has the programs of the machine that it is on.
 */
static inline bool compile_has_sysroot(const struct compile_options *options)
{
    return options->machine && options->kernel_root && options->goal != GOAL_RUN && !options->run->host;
}

static inline bool goal_is_listing(enum compile_goal goal)
{
    return goal == GOAL_POINTS || goal == GOAL_VARIABLES;
}

static inline const char *runtime_systemtap_name(enum runtime_kind runtime)
{
    static const char *const NAMES[RUNTIME_KINDS] = {"dyninst", "bpf", "kernel"};
    return NAMES[runtime];
}
