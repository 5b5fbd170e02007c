#include "tools/live/catalogue.h"

#include <fnmatch.h>
#include <string.h>

#include "lang/syntax/diagnostics.h"
#include "probes/kernel/syscall_table.h"
#include "probes/probes.h"
#include "tools/live/state_dump.h"
#include "trace/lttng_names.h"

/* The provider alone is much faster than a listing, which would make a handler for each. */
const point_listing *catalogue_tracepoints(struct catalogue *catalogue, struct problem *problem)
{
    struct arena *arena = catalogue->arena;
    if (catalogue->tracepoints.count)
        return &catalogue->tracepoints;
    struct kernel kernel;
    struct probes probes;
    kernel_init(&kernel, arena, NULL, NULL);
    kernel_set_host(&kernel, catalogue->host);
    probes_init(&probes, &kernel);
    struct point point = {0};
    vector_push(arena, &point.components, (struct point_component){"kernel", NULL});
    vector_push(arena, &point.components,
                (struct point_component){"trace", node_named(arena, NODE_STRING, (struct span){0}, "*")});
    binding_list found = {0};
    probes.provider.reads_variables = true;
    probes.provider.resolve(&probes.provider, &point, &found, problem);
    vector_each(binding, &found) {
        const struct site *site = (const struct site *)*binding;
        vector_push(arena, &catalogue->tracepoints,
                    (struct listed_point){site->attachment.tracepoint, site->variables, true, false});
    }
    return found.count ? &catalogue->tracepoints : NULL;
}

static bool check_among(struct arena *arena, const struct rule *rule, const text_list *names,
                        struct problem *problem)
{
    vector_each(name, names)
        if (fnmatch(rule->pattern, *name, 0) == 0)
            return true;
    bool is_call = rule->kind == RULE_SYSCALL;
    const char *suggestion = suggest_name(arena, rule->pattern, names);
    const char *advice = is_call ? "'tscript list -k --syscall' shows them" : "'tscript list -k' shows them";
    return problem_set(problem, "this kernel has no %s '%s'; %s", is_call ? "system call" : "event",
                       rule->pattern, suggestion ? suggestion : advice);
}

bool rule_names_markers(const struct rule *rule)
{
    return rule->kind == RULE_MARKER ||
           (rule->kind == RULE_POINT && fnmatch("process*.mark(*)", rule->pattern, 0) == 0);
}

bool catalogue_check(struct catalogue *catalogue, const struct rule *rule, struct problem *problem)
{
    struct arena *arena = catalogue->arena;
    text_list names = {0};
    if (rule->kind == RULE_MARKER)
        return strpbrk(rule->pattern, ":*") ||
               problem_set(problem, "'%s' is no user event; write PROVIDER:MARKER, tracef, or a probe point",
                           rule->pattern);
    if (rule->kind == RULE_POINT)
        return rule_names_markers(rule) ||
               catalogue->lister->list(catalogue->lister, rule->pattern, &(point_listing){0}, problem);
    if (rule->kind == RULE_SYSCALL) {
        for (const struct syscall *call = SYSCALLS; call->name; call++) {
            vector_push(arena, &names, call->name);
            vector_push(arena, &names, lttng_call_name(call->name));
        }
        return check_among(arena, rule, &names, problem);
    }
    for (size_t i = 0; i < DUMP_EVENTS; i++)
        vector_push(arena, &names, state_dump_name(i));
    if (text_list_has(&names, rule->pattern))
        return true;
    const point_listing *tracepoints = catalogue_tracepoints(catalogue, problem);
    if (!tracepoints)
        return false;
    vector_each(tracepoint, tracepoints) {
        vector_push(arena, &names, lttng_event_name(arena, tracepoint->name));
        vector_push(arena, &names, tracepoint->name);
    }
    return check_among(arena, rule, &names, problem);
}
