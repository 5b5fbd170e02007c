/* What to record: rules for events, and contexts. */
#pragma once

#include "trace/event.h"

enum rule_kind {
    RULE_TRACEPOINT, /* a glob for LTTng's name or the kernel's */
    RULE_SYSCALL,    /* a glob for the call's name */
    RULE_MARKER,     /* a glob for PROVIDER:NAME */
    RULE_POINT,      /* any probe point or alias */
    RULE_KINDS,
};

struct rule {
    enum rule_kind kind;
    enum domain domain; /* in which it was given */
    const char *pattern;
    bool is_enabled;
};

/* Of the rules that match an event, the last decides. */
struct plan {
    VECTOR(struct rule) rules;
    text_list contexts[DOMAINS];
};

/* The rule for an event as a user spells it. `domain` is DOMAINS where the name has to tell. */
struct rule rule_for(struct arena *arena, const char *name, enum domain domain);
/* Adds it last, in place of any with the same pattern. */
void plan_add(struct arena *arena, struct plan *plan, struct rule rule);
/* The rule that enables an event, or NULL. `other_name` is a second name for it. */
const struct rule *plan_find(const struct plan *plan, enum rule_kind kind, const char *name,
                             const char *other_name);
bool plan_has_domain(const struct plan *plan, enum domain domain);

enum context_state {
    CONTEXT_USABLE,
    CONTEXT_LACKING, /* on this machine, or in this domain */
    CONTEXT_UNKNOWN,
};

/* `problem` says why it is not usable. */
enum context_state context_check(const char *name, enum domain domain, struct problem *problem);
struct field context_field(struct arena *arena, const char *name);
/* As script text. NULL for a counter. */
const char *context_expression(const char *name);
