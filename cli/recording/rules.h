/* What enable-event, disable-event and add-context share. */
#pragma once

#include "cli/recordings.h"

struct choice {
    bool kernel, user, all, syscalls, tracepoints;
    const char *session;
    text_list names, excluded;
};

/* clang-format off */
#define CHOICE_ROWS(choice) \
    {'k', "kernel", NULL, "for the kernel", .is_given = &(choice)->kernel}, \
    {'u', "userspace", NULL, "for programs", .is_given = &(choice)->user}, \
    {'s', "session", "NAME", "the recording, if not the current one", .text = &(choice)->session}, \
    {'c', "channel", "NAME", .help = NULL}
/* clang-format on */

/* Reads the command line of enable-event or of disable-event. */
enum domain read_choice(struct arena *arena, struct choice *choice, bool enables, int argc, char **argv);
struct rule rule_of(struct arena *arena, const struct choice *choice, enum domain domain, const char *name);
/* Adds the rule to the plan, and says so. */
void switch_rule(struct arena *arena, struct plan *plan, struct rule rule, bool enables);
