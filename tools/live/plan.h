/* What to record: rules for events, contexts, and the processes that are tracked. */
#pragma once

#include "tools/live/filter/filter.h"
#include "tools/live/rules/contexts.h"
#include "tools/live/rules/levels.h"
#include "tools/live/rules/tracking.h"

enum rule_kind {
    RULE_TRACEPOINT, /* a glob for LTTng's name or the kernel's */
    RULE_SYSCALL,    /* a glob for the call's name */
    RULE_MARKER,     /* a glob for PROVIDER:NAME */
    RULE_POINT,      /* any probe point or alias */
    /* These have a location, and their pattern is the name that the user gave to their events. */
    RULE_PROBE,      /* an instruction of the kernel's */
    RULE_FUNCTION,   /* the entry and exit of one of its functions */
    RULE_USER_PROBE, /* a function or marker in a file, as the kernel sees it */
    RULE_KINDS,
};

struct rule {
    enum rule_kind kind;
    enum domain domain; /* in which it was given */
    const char *pattern;
    bool is_enabled;
    text_list excluded; /* globs for the names that this rule leaves to others */
    struct level_test level;
    /* These may be NULL. */
    const struct filter *filter;
    const char *location;
    const char *channel;
};

typedef VECTOR(const struct rule *) rule_list;

/* An event is recorded, once, if any enabled rule accepts it. A disabled rule that has only a pattern takes
 * its events away from the rules before it. */
struct plan {
    VECTOR(struct rule) rules;
    text_list contexts[DOMAINS];
    struct tracking tracking[DOMAINS];
};

/* An event, as far as rules know it before a hit. */
struct event_identity {
    enum rule_kind kind;
    const char *name;
    const char *other_name; /* or NULL */
    int level;              /* or LEVEL_NONE, which passes every test */
};

/* An enabled rule with only a pattern. */
struct rule rule_plain(enum rule_kind kind, enum domain domain, const char *pattern);
/* The rule for an event as a user spells it. `domain` is DOMAINS where the name has to tell. */
struct rule rule_for(struct arena *arena, const char *name, enum domain domain);
/* Such as "app:* (marker) [enabled], level INFO or more severe, filter: size > 4". */
const char *rule_describe(struct arena *arena, const struct rule *rule);
/* Whether it takes events away from the rules before it. */
bool rule_is_veto(const struct rule *rule);
/* Adds it last, in place of any that differs only in being enabled and in what it excludes. */
void plan_add(struct arena *arena, struct plan *plan, struct rule rule);
/* The rules that enable an event. If any of them has no filter, that is the only one. */
rule_list plan_accepting(struct arena *arena, const struct plan *plan, struct event_identity event);
/* Whether this rule is among those, even if another has no filter. */
bool plan_rule_names(const struct plan *plan, const struct rule *rule, struct event_identity event);
/* The same for a rule whose point is known to stand for the event, whatever its pattern. */
bool plan_rule_enables(const struct plan *plan, const struct rule *rule, struct event_identity event);
/* Whether any rule does, at some level and with some fields. `other_name` is a second name for the event. */
bool plan_enables(const struct plan *plan, enum rule_kind kind, const char *name, const char *other_name);
bool plan_has_domain(const struct plan *plan, enum domain domain);
