/* A compiled script: all that a runtime needs, and nothing of the compiler.
 *
 * `codegen` fills one in, and `runtime` runs it. Everything it points to lives in the arena of whoever
 * built or decoded it. docs/bundle.md describes the file. */
#pragma once

#include "abi/attachment.h"
#include "abi/common.h"
#include "abi/control/metrics.h"
#include "abi/directive.h"
#include "support/buffer.h"
#include "support/problem.h"
#include "support/vector.h"

enum {
    BUNDLE_VERSION = 3
};

enum runtime_kind {
    RUNTIME_USER,
    RUNTIME_BPF,
    RUNTIME_KMOD,
    RUNTIME_KINDS,
    RUNTIME_CONTROLLER = RUNTIME_KINDS, /* of a probe that is no event */
};

/* What made a bundle, so that an outdated one can be compiled afresh. */
struct bundle_recipe {
    const char *name; /* of the script, for messages */
    struct bundle_bytes script;
    text_list options; /* as the words of a command line */
};

struct bundle_probe {
    struct attachment attachment;
    uint64_t runtime;  /* enum runtime_kind: where its handler runs */
    const char *point; /* as the script spells it */
    uint64_t location;
    uint64_t origin; /* probes that stem from one point in the script share this */
    uint64_t optional;
    uint64_t from_wildcard; /* so failing to attach is no error, as long as others do */
    const char *handler;    /* a symbol in the image that runs it */
};

struct bundle_symbol {
    const char *name;
    uint64_t offset;
};

/* Code for one side. Native images are position-independent, with no writable data, and expect the region
 * at image_region_distance() from their start. */
struct bundle_image {
    struct bundle_bytes code;
    VECTOR(struct bundle_symbol) symbols;
    uint64_t scratch_size, stack_size;
};

struct bundle_format {
    VECTOR(struct directive) directives;
    const char *global; /* the unread global that it displays, or empty */
    uint64_t key_count;
};

/* A scalar global that -G can set. */
struct bundle_global {
    const char *name;
    uint64_t kind; /* enum value_kind */
    uint64_t offset;
    uint64_t is_in_programs; /* in their region, if the run is split */
};

/* A global that --listen serves. */
struct bundle_metric {
    const char *name, *global;
    uint64_t kind; /* enum metric_kind */
    uint64_t is_float;
    text_list labels;
    uint64_t string_labels, float_labels; /* bit per label */
};

/* What the runtime must provide, because the handlers depend on it. */
enum {
    NEEDS_USER_MEMORY = 1 << 0,
    NEEDS_THREAD_NAME = 1 << 1,
    NEEDS_KERNEL_SYMBOLS = 1 << 2,
    NEEDS_SHELL = 1 << 3, /* without this, a command in the output is a target's forgery */
    NEEDS_TARGET_SET = 1 << 4,
    NEEDS_PRIVACY = 1 << 5, /* hits in a process gather something of it, and do not merely count */
    NEEDS_IDS = 1 << 6,     /* the agent must hear when they change */
    NEEDS_POOL = 1 << 7,    /* hits in a process may take more of the region than it has mapped */
    NEEDS_USER_STACKS = 1 << 8,
    NEEDS_USER_SYMBOLS = 1 << 9,
    NEEDS_USER_LINES = 1 << 10,
    /* No handler reads `context.site`, or asks whether an operand that it does not want is bad. A trampoline
     * may then leave both unset. */
    NEEDS_NO_SITE = 1 << 11,
    NEEDS_STEADY_CLOCK = 1 << 16, /* the agent must know its time namespace */
    NEEDS_CYCLES = 1 << 17,
    NEEDS_ZONES = 1 << 18,
    NEEDS_KERNEL_MAPPINGS = 1 << 19, /* handlers in the kernel read user memory */
    NEEDS_TAIL_CALLS = 1 << 12,      /* return probes follow them */
    NEEDS_THREAD_POINTER = 1 << 13,
    NEEDS_SCRIPT_FRAMES = 1 << 14,
    NEEDS_NEW_FILES = 1 << 15,       /* without this, a switch of the output's file is a forgery */
    NEEDS_ONE_MACHINE = 1 << 20,     /* the end probes of --merge use system calls' numbers */
    NEEDS_KERNEL_STACKS = 1 << 21,   /* noted only for bpf */
    NEEDS_PROGRAMS_REGION = 1 << 27, /* handlers in the kernel read it */
    NEEDS_USER_MAPS = NEEDS_USER_STACKS | NEEDS_USER_SYMBOLS | NEEDS_USER_LINES, /* any of them */
};

/* The part of a bundle for a kernel runtime. It has the offsets of one kernel's structures built in. */
struct bundle_kernel {
    const char *release;
    uint64_t checksum; /* of that kernel's BTF */
    const char *module_name;
    struct bundle_image image;     /* BPF functions, or the module's file */
    struct bundle_bytes constants; /* for BPF, to be copied into the region */
    uint64_t constants_offset;
};

struct bundle {
    struct bundle_recipe recipe;
    const char *machine;      /* that its code is for */
    uint64_t runtime;         /* enum runtime_kind: the one that holds the script's state */
    uint64_t program_runtime; /* the one for probes in programs; see bundle_is_split() */
    uint64_t maps_runtime;    /* the one whose region has the user maps */
    uint64_t needs;
    uint64_t region_size, static_size, worker_size, lock_count;
    uint64_t string_limit;       /* the longest string, in bytes */
    uint64_t ring_growth;        /* a ring has RING_WORDS words, doubled this many times */
    uint64_t skip_limit;         /* more skipped hits than this end the run; 0 is no limit */
    uint64_t user_maps;          /* the offset of struct user_maps, or 0 */
    uint64_t call_sites;         /* that of struct call_sites, or 0 */
    struct bundle_image control; /* runs in tscript */
    struct bundle_image agent;   /* runs in traced processes */
    struct bundle_kernel kernel;
    VECTOR(struct bundle_probe) probes;
    VECTOR(struct bundle_format) formats; /* numbered from FORMAT_FIRST_OWN */
    VECTOR(struct bundle_global) globals;
    VECTOR(struct bundle_metric) metrics;
    text_list locations; /* FILE:LINE:COLUMN */
};

void bundle_encode(const struct bundle *bundle, struct buffer *file);
bool bundle_has_magic(const char *bytes, size_t size);
bool bundle_decode(struct arena *arena, const char *bytes, size_t size, struct bundle *bundle,
                   struct problem *problem);
/* Works on a bundle that bundle_decode() refuses as outdated. False if it is damaged, or too old to have one.
 */
bool bundle_read_recipe(struct arena *arena, const char *bytes, size_t size, struct bundle_recipe *recipe,
                        bool *is_outdated);

const struct bundle_symbol *image_symbol(const struct bundle_image *image, const char *name);
/* MAPPING_ALIGNMENT bytes lie between the code and the region, for the in-process runtime's liveness word. */
uint64_t image_region_distance(const struct bundle_image *image);

/* A split run has its probes in programs in-process, and its other events in the kernel. Each side has a
 * region of its own, with the same layout. codegen/split/split.h says which global is where. */
static inline bool bundle_is_split(const struct bundle *bundle)
{
    return bundle->program_runtime != bundle->runtime;
}

const char *runtime_name(enum runtime_kind runtime);
bool bundle_follows_processes(const struct bundle *bundle);
bool bundle_has_probe(const struct bundle *bundle, enum probe_kind kind);
bool bundle_has_events(const struct bundle *bundle);
/* Whether this probe is the one to report for a point that must match in a program and has not.
 * `matched` says of each probe whether it has a site. */
bool bundle_is_unmatched(const struct bundle *bundle, const bool *matched, size_t number);
