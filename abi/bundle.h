/* A compiled script: all that a runtime needs, and nothing of the compiler.
 *
 * `codegen` fills one in, and `runtime` runs it. Everything it points to lives in the arena of whoever
 * built or decoded it. docs/bundle.md describes the file. */
#pragma once

#include "abi/common.h"
#include "abi/directive.h"
#include "support/buffer.h"
#include "support/problem.h"
#include "support/vector.h"

enum {
    BUNDLE_VERSION = 3
};

/* The numbers of these two enums are stored. */
enum runtime_kind {
    RUNTIME_USER,
    RUNTIME_BPF,
    RUNTIME_KMOD,
    RUNTIME_KINDS,
};

enum probe_kind {
    PROBE_BEGIN,
    PROBE_END,
    PROBE_ERROR,
    PROBE_TIMER,
    PROBE_NEVER,
    PROBE_MARKER,
    PROBE_TRACEPOINT,
    PROBE_FUNCTION,
    PROBE_RETURN,
    PROBE_SAMPLE,
    PROBE_PROCESS,  /* the start or end of a process or thread */
    PROBE_RECORDED, /* an event of a trace */
    PROBE_PERF,
    PROBE_KINDS,
};

/* The `number` of a PROBE_PROCESS. */
enum process_event {
    PROCESS_BEGIN,
    PROCESS_END,
    THREAD_BEGIN,
    THREAD_END,
};

struct bundle_bytes {
    const char *bytes;
    uint64_t size;
};

/* Where and when a handler runs. */
struct attachment {
    uint64_t kind; /* enum probe_kind */
    /* The order of begin, end and error; a period in nanoseconds; a function's BTF id, or 0. */
    int64_t number;
    int64_t jitter; /* the most by which a timer's period varies */
    /* The file with the marker, empty for any; the module with the function, empty for none. */
    const char *file;
    const char *group;          /* a glob for the marker's provider */
    const char *name;           /* a glob for the marker's name; the name of the tracepoint or function */
    uint64_t operands;          /* bit N: the handler reads operand N */
    const char *library;        /* if not empty, a glob that the file with the site must match */
    text_list preferred;        /* PROVIDER:NAME globs; a file with such a marker is left to other probes */
    struct bundle_bytes detail; /* whatever else its kind needs */
};

struct bundle_probe {
    struct attachment attachment;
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

/* Data that only some scripts have. docs/bundle.md lists the names. */
struct bundle_section {
    const char *name;
    struct bundle_bytes content;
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
    uint64_t is_string;
    uint64_t offset;
};

/* What the runtime must provide, because the handlers depend on it. */
enum {
    NEEDS_USER_MEMORY = 1 << 0,
    NEEDS_THREAD_NAME = 1 << 1,
    NEEDS_KERNEL_SYMBOLS = 1 << 2,
    NEEDS_SHELL = 1 << 3, /* without this, a command in the output is a target's forgery */
    NEEDS_TARGET_SET = 1 << 4,
    /* The agent's event handlers take no argument, and keep every register but %rax and the status flags.
     * Without this they are C functions, which agent_call runs. */
    NEEDS_DIRECT_CALLS = 1 << 5,
    NEEDS_USER_WRITES = 1 << 6, /* for which the agent calls process_vm_writev */
    NEEDS_USER_STACKS = 1 << 8,
    NEEDS_USER_SYMBOLS = 1 << 9,
    NEEDS_USER_LINES = 1 << 10,
    /* No handler reads `context.site`, or asks whether an operand that it does not want is bad. A trampoline
     * may then leave both unset. */
    NEEDS_NO_SITE = 1 << 11,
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
    uint64_t runtime; /* enum runtime_kind */
    uint64_t needs;
    uint64_t region_size, static_size, worker_size, lock_count;
    uint64_t string_limit;       /* the longest string, in bytes */
    uint64_t ring_growth;        /* a ring has RING_WORDS words, doubled this many times */
    uint64_t skip_limit;         /* more skipped hits than this end the run; 0 is no limit */
    struct bundle_image control; /* runs in tscript */
    struct bundle_image agent;   /* runs in traced processes */
    struct bundle_kernel kernel;
    VECTOR(struct bundle_probe) probes;
    VECTOR(struct bundle_format) formats; /* numbered from FORMAT_FIRST_OWN */
    VECTOR(struct bundle_global) globals;
    text_list locations; /* FILE:LINE:COLUMN */
    VECTOR(struct bundle_section) sections;
};

void bundle_encode(const struct bundle *bundle, struct buffer *file);
bool bundle_has_magic(const char *bytes, size_t size);
bool bundle_decode(struct arena *arena, const char *bytes, size_t size, struct bundle *bundle,
                   struct problem *problem);

const struct bundle_symbol *image_symbol(const struct bundle_image *image, const char *name);
/* One page lies between the code and the region, for the in-process runtime's liveness word. */
uint64_t image_region_distance(const struct bundle_image *image);

/* NULL if there is none. */
const struct bundle_bytes *bundle_section(const struct bundle *bundle, const char *name);

const char *runtime_name(enum runtime_kind runtime);
/* A tracepoint's name, or a function's as kprobes want it: with its module first. */
const char *attachment_symbol(struct arena *arena, const struct attachment *attachment);
bool probe_kind_is_event(enum probe_kind kind);
/* Whether the user runtime offers it, by following a target. */
bool probe_kind_is_in_process(enum probe_kind kind);
bool bundle_follows_processes(const struct bundle *bundle);
bool bundle_has_probe(const struct bundle *bundle, enum probe_kind kind);
bool bundle_has_events(const struct bundle *bundle);
/* Whether this probe is the one to report for a point that must match a marker and has matched none.
 * `matched` says of each probe whether it has a site. */
bool bundle_is_unmatched(const struct bundle *bundle, const bool *matched, size_t number);
