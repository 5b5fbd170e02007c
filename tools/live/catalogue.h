/* What there is to record on this machine, or on a host. */
#pragma once

#include "probes/variable.h"
#include "tools/live/plan.h"

/* A probe point, as -L would show it. */
struct listed_point {
    const char *name;
    probe_variable_list variables;
    bool needs_kernel;
    bool is_provisional; /* only the run will show whether it matches anything */
};

typedef VECTOR(struct listed_point) point_listing;

/* The compiler, which only `cli/` can put together. */
struct point_lister {
    bool (*list)(struct point_lister *lister, const char *point, point_listing *found,
                 struct problem *problem);
};

struct catalogue {
    struct arena *arena;
    struct host *host; /* or NULL */
    struct point_lister *lister;
    point_listing tracepoints; /* by the kernel's bare names; read when first needed */
};

/* NULL on failure. */
const point_listing *catalogue_tracepoints(struct catalogue *catalogue, struct problem *problem);
/* False if the rule can match no event there. */
bool catalogue_check(struct catalogue *catalogue, const struct rule *rule, struct problem *problem);
/* A marker's operands are known only once its file is mapped. */
bool rule_names_markers(const struct rule *rule);
