/* What the commands share that say what to record. */
#pragma once

#include "cli/recordings.h"

/* The options of a rule, as they were typed. */
struct conditions {
    const char *filter, *as_severe, *only_level;
};

struct choice {
    bool kernel, user, all, syscalls, tracepoints;
    const char *session, *channel;
    text_list names;
};

#define NO_AGENTS(logger)    \
    "the loggers of " logger \
    " are not offered; record its interpreter's markers with -u, or log through tracef()"

/* clang-format off */
#define DOMAIN_ROWS(choice) \
    {'k', "kernel", NULL, "for the kernel", .is_given = &(choice)->kernel}, \
    {'u', "userspace", NULL, "for programs", .is_given = &(choice)->user}, \
    {'s', "session", "NAME", "the recording, if not the current one", .text = &(choice)->session}, \
    {0, "list-options", .refusal = "--help lists the options"}

#define AGENT_ROWS \
    {'j', "jul", .refusal = NO_AGENTS("Java")}, \
    {'l', "log4j", .refusal = NO_AGENTS("Java")}, \
    {0, "log4j2", .refusal = NO_AGENTS("Java")}, \
    {'p', "python", .refusal = NO_AGENTS("Python")}

#define CHOICE_ROWS(choice) \
    DOMAIN_ROWS(choice), \
    {'c', "channel", "NAME", .help = NULL, .last = &(choice)->channel}, \
    AGENT_ROWS

#define CONDITION_ROWS(conditions) \
    {'f', "filter", "EXPRESSION", "only where this is true, such as 'size > 4 && $ctx.procname == \"db*\"'", \
     .text = &(conditions)->filter}, \
    {0, "loglevel", "LEVEL", "only user events that are at least this severe, such as INFO", .text = &(conditions)->as_severe}, \
    {0, "loglevel-only", "LEVEL", "only user events of just this level", .text = &(conditions)->only_level}
/* clang-format on */

enum domain choice_domain(const struct choice *choice);
/* Reads the command line of enable-event or of disable-event. */
enum domain read_choice(struct arena *arena, struct choice *choice, const struct option_row *rows, int argc,
                        char **argv);
/* A rule that has only the filter and the level. */
struct rule read_conditions(struct arena *arena, const struct conditions *conditions);
struct rule rule_of(struct arena *arena, const struct choice *choice, enum domain domain, const char *name);
void announce_rule(const struct rule *rule);
/* Adds the rule to the plan, and says so. */
void switch_rule(struct arena *arena, struct plan *plan, struct rule rule, bool enables);
