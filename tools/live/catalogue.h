/* What there is to record on this machine, or on a host. */
#pragma once

#include "compiler/compile.h"
#include "tools/live/plan.h"

struct catalogue {
    struct compile_options options; /* given: the tapset folders, the target, the host and the like */
    point_listing tracepoints;      /* by the kernel's bare names; read when first needed */
};

/* Adds the events that a probe point matches. */
bool catalogue_list(const struct catalogue *catalogue, const char *point, point_listing *found,
                    struct problem *problem);
/* NULL on failure. */
const point_listing *catalogue_tracepoints(struct catalogue *catalogue, struct problem *problem);
/* False if the rule can match no event there. */
bool catalogue_check(struct catalogue *catalogue, const struct rule *rule, struct problem *problem);
/* A marker's operands are known only once its file is mapped. */
bool rule_names_markers(const struct rule *rule);

/* As context_check(), but for the catalogue's machine. */
enum context_state catalogue_check_context(const struct catalogue *catalogue, enum domain domain,
                                           const char *name, struct problem *problem);
/* One that the machine lacks is left out, with a warning. False if there is no such context. */
bool catalogue_add_context(const struct catalogue *catalogue, struct plan *plan, enum domain domain,
                           const char *name, struct problem *problem);
