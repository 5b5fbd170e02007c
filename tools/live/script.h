/* The script that records what a plan asks for. Each of its printf calls has the format EMISSION_MARK, N, and
 * then directives, and sends the time, the CPU, the task if the event is the kernel's, the contexts, and what
 * the Nth `struct emission` describes. handlers/ has a file for each kind of probe. */
#pragma once

#include "probes/kernel/syscall_table.h"
#include "runtime/runtime.h"
#include "tools/live/catalogue.h"
#include "tools/live/state_dump.h"

/* No format of a user's addition is likely to start like this. */
#define EMISSION_MARK "#emission#"
/* Is sent in place of a string that could not be read. */
#define UNREAD_STRING "\377unread\377"

enum emission_kind {
    EMITS_FIELDS,     /* those of its type */
    EMITS_TRACEF,     /* a message */
    EMITS_MARKER,     /* the provider and the name unless it has `name`, and then `operand_count` numbers */
    EMITS_PROVIDED,   /* the offset of an LTTng event's facts, and its fields in CTF's form */
    EMITS_CALL_ENTRY, /* the number, the six arguments, and perhaps the tid, `call_contexts` and the strings
                       */
    EMITS_CALL_EXIT,  /* the number, the result, and then its other fields, or its verdict and strings */
    EMITS_EXEC_PATH,  /* the path that an exec was given. It is no event. */
};

struct emission {
    enum emission_kind kind;
    enum domain domain;
    const struct event_type *type; /* for a marker, that of its latest record */
    const struct rule *rule;
    const char *name;
    size_t operand_count;
    uint64_t floats;    /* a bit for each operand of its latest record */
    bool is_tracepoint; /* whose handlers run oldest first, unlike those of other probes */
};

struct computed_field {
    struct field field;
    const char *expression;
};

typedef VECTOR(struct computed_field) computed_field_list;

/* Two more places follow those of the known calls. */
enum {
    CALL_UNKNOWN = SYSCALL_LIMIT,
    CALL_32_BIT,
    CALL_PLACES,
};

/* The calls that need more than their arguments, as the host numbers them. One without `pipe` repeats
 * `pipe2`. */
struct call_numbers {
    int pipe, pipe2, socketpair, sendmmsg, recvmmsg, execve, execveat;
};

struct recording_script {
    /* Given: */
    const struct plan *plan;
    struct catalogue *catalogue;
    struct host *host;           /* on which it will run, or NULL */
    struct event_source *source; /* receives the types */
    bool follows_target; /* kernel events are kept only if they concern the target or its descendants */
    pid_list targets;    /* beyond the first */
    bool may_match_nothing;
    const char *addition; /* a user's script, whose handlers run after these; or NULL */
    const char *addition_file;
    uint64_t buffer_size; /* for each thread, or in the kernel each CPU; 0 is the default */
    bool runs_in_kernel;  /* is also set if the events need it */

    bool counts_ticks; /* outside the kernel, the time is sent as the time-stamp counter */

    struct buffer text;
    VECTOR(struct emission) emissions;
    field_list contexts[DOMAINS];
    struct call_numbers numbers;
    const struct event_type *calls[CALL_PLACES][2]; /* entry and exit; NULL if it is not recorded */
    rule_list call_rules[CALL_PLACES];              /* for a call with strings and filters */
    computed_field_list call_contexts;              /* those that these filters name */
    const struct event_type *dump[DUMP_EVENTS];
    text_list fitting_filters, unfitting_filters; /* as to whether an event has their fields */
};

bool script_generate(struct recording_script *script, struct problem *problem);
/* Of those that fit none of their events. */
void script_warn_of_filters(const struct recording_script *script);
/* A new type that has the domain's contexts. */
struct event_type *script_add_type(struct recording_script *script, const char *name, enum domain domain);
