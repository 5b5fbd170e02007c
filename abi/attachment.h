/* Where and when a handler runs: a kind of probe, and a payload of that kind's own type.
 *
 * A family in `probes/` fills one in, and the runtime attaches it. A new kind is a payload here and a row in
 * attachment.c. Texts are never NULL, and are empty where they do not apply. */
#pragma once

#include "abi/codec.h"

enum probe_kind {
    PROBE_NEVER,
    PROBE_BEGIN,
    PROBE_END,
    PROBE_ERROR,
    PROBE_TIMER,
    PROBE_CHANNEL,
    PROBE_PROCESS,
    PROBE_VISIT,
    PROBE_RECORDED,
    PROBE_MARKER,
    PROBE_USER_CODE,
    PROBE_TRACEPOINT,
    PROBE_FUNCTION,
    PROBE_RETURN,
    PROBE_PERF,
    PROBE_NETFILTER,
    PROBE_TRACE_RECORD, /* of a tracepoint. Its operand is the address of the record that perf gets. */
    PROBE_KINDS,
};

/* Times are in nanoseconds. */
struct timer_payload {
    int64_t period;
    int64_t jitter; /* the most by which the period varies */
};

enum channel_way {
    CHANNEL_READ,  /* somebody reads a procfs file */
    CHANNEL_WRITE, /* or writes to it */
    CHANNEL_CHAR,  /* a byte of the standard input */
    CHANNEL_LINE,  /* or a line */
    CHANNEL_WAYS,
};

struct channel_payload {
    uint64_t way;     /* enum channel_way */
    const char *file; /* empty for the standard input */
};

enum process_event {
    PROCESS_BEGIN,
    PROCESS_END,
    THREAD_BEGIN,
    THREAD_END,
};

struct process_payload {
    uint64_t event;      /* enum process_event */
    const char *program; /* empty for any */
};

/* A visit runs a handler in the controller for one of the targets' threads, whose stack it can read. */
enum visited_threads {
    VISIT_FIRST,   /* each, before the first hit */
    VISIT_LAST,    /* each, after the last hit */
    VISIT_RUNNING, /* in a script without events: at each turn, those that are on a CPU */
    VISIT_WAITING, /* and those that are not */
    VISIT_CHOICES,
};

struct visit_payload {
    uint64_t threads; /* enum visited_threads */
    int64_t period;   /* between turns */
};

/* Which events of a trace a replayed probe takes. */
enum recorded_events {
    RECORDED_ONE_TYPE,
    RECORDED_CALL_ENTRIES, /* of every system call */
    RECORDED_CALL_EXITS,
};

struct recorded_payload {
    uint64_t events; /* enum recorded_events */
    uint64_t type;   /* the number of the one type */
};

/* Both are globs. */
struct marker_pattern {
    const char *provider, *name;
};

/* A program's markers are its own notes, and the events of the LTTng providers that it has. */
enum marker_sorts {
    MARKERS_ANY,
    MARKERS_NOTED,    /* only the first sort is armed, but either counts as a match */
    MARKERS_PROVIDED, /* only the second */
};

/* A field that a handler names, and its place among the facts of abi/provided.h. */
struct named_field {
    const char *name;
    uint64_t place;
};

/* One step in choosing a recording's events. Each event starts with a word of 0, which the steps that it
 * matches change in turn. It is probed unless the word ends as 0. */
struct provided_rule {
    const char *pattern; /* a glob for PROVIDER:NAME */
    text_list excluded;  /* further globs, none of which may match */
    uint64_t least_level, most_level;
    uint64_t kept, added; /* bits */
};

struct marker_payload {
    struct marker_pattern pattern;
    const char *file;                        /* empty for any */
    const char *library;                     /* if not empty, a glob that the file's name must match */
    VECTOR(struct marker_pattern) preferred; /* a file with such a marker is left to other probes */
    uint64_t sorts;                          /* enum marker_sorts */
    VECTOR(struct named_field) fields;
    VECTOR(struct provided_rule) rules; /* with none, the pattern alone chooses */
};

/* The order in which the probes on one instruction run. */
enum code_turn {
    TURN_ENTRY,
    TURN_STATEMENT,
    TURN_EXIT,
    TURN_TAIL_CALL, /* the last probe first, as pending calls end in the reverse order */
};

struct code_site {
    uint64_t address;
    uint64_t turn;            /* enum code_turn */
    const char *name, *point; /* of its function, and as pp() gives it */
    const char *operands;     /* as a marker would have them */
};

typedef VECTOR(struct code_site) code_site_list;

/* Places in a program's own instructions: functions' entries and exits, or statements. The compiler has found
 * them, so the runtime needs no debuginfo. */
struct user_code_payload {
    const char *file;
    const char *library;  /* if not empty, a glob for the names of other files that may be copies of it */
    uint64_t checksum;    /* of the file's code */
    uint64_t wants_point; /* the handler reads the site's point */
    code_site_list sites;
    text_list callees; /* the functions of other files that its tail calls are likely to reach */
};

/* A function of the kernel's, for PROBE_FUNCTION and PROBE_RETURN. */
struct function_payload {
    const char *module, *name;
    uint64_t btf_id;     /* or 0 */
    uint64_t most_calls; /* that may be in progress at once, or 0 */
    /* For a place that DWARF gave: */
    uint64_t is_placed;
    uint64_t offset;              /* from the function's start */
    struct bundle_bytes build_id; /* of the kernel or module that the DWARF describes */
};

/* The first fields are as in struct perf_event_attr. */
struct perf_payload {
    uint64_t type, config;
    uint64_t period, is_frequency;
    uint64_t breakpoint_type, breakpoint_address, breakpoint_length;
    const char *breakpoint_symbol; /* which stands for the address */
    uint64_t of_target;            /* it counts in the target's threads, and not on each CPU */
    uint64_t counter;              /* its number plus one, if it is only to be read */
};

/* As in struct nf_hook_ops. */
struct netfilter_payload {
    uint64_t family, hook, priority;
};

struct attachment {
    uint64_t kind;     /* enum probe_kind */
    uint64_t operands; /* bit N: the handler reads operand N */
    union {
        int64_t order; /* of begin, end and error */
        struct timer_payload timer;
        struct channel_payload channel;
        struct process_payload process;
        struct visit_payload visit;
        struct recorded_payload recorded;
        struct marker_payload marker;
        struct user_code_payload code;
        const char *tracepoint;
        struct function_payload function;
        struct perf_payload perf;
        struct netfilter_payload netfilter;
    };
};

/* Where the handlers of a kind run. */
enum probe_place {
    RUNS_ALONE,      /* in the controller, while no hit can come */
    RUNS_BESIDE,     /* in the controller, while hits go on */
    RUNS_IN_PROGRAM, /* at a hit in a program, on any runtime */
    RUNS_IN_KERNEL,  /* at a hit in the kernel */
};

enum {
    MAX_BPF_WAYS = 2
};

/* What holds for every probe of one kind. */
struct probe_traits {
    enum probe_place place;
    bool follows_processes;
    uint64_t needed_to_name_site;       /* the NEEDS_ bits by which probefunc() and its kin name a hit */
    const char *bpf_ways[MAX_BPF_WAYS]; /* each gets a program, which starts with bpf_enter_WAY() */
    /* Lists the payload's fields, and returns whether their values are sound. NULL if there are none. */
    bool (*code)(struct codec *codec, struct attachment *attachment);
};

const struct probe_traits *probe_traits(enum probe_kind kind);
/* Whether its handlers run at hits, and not in the controller. */
bool probe_kind_is_event(enum probe_kind kind);
/* Whether the user runtime offers it, by following a target. */
bool probe_kind_is_in_process(enum probe_kind kind);
/* Whether it has sites in the code of programs. */
bool probe_kind_is_in_program(enum probe_kind kind);
/* The file that such a probe names, which is empty for any. NULL for a probe of another kind. */
const char *attachment_program_file(const struct attachment *attachment);

void attachment_code(struct codec *codec, struct attachment *attachment);
