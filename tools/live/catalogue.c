#include "tools/live/catalogue.h"

#include <fnmatch.h>
#include <string.h>

#include "lang/syntax/diagnostics.h"
#include "probes/kernel/syscall_table.h"
#include "support/report.h"
#include "tools/live/rules/locations.h"
#include "tools/live/state_dump.h"
#include "trace/lttng_names.h"

const point_listing *catalogue_tracepoints(struct catalogue *catalogue, struct problem *problem)
{
    const struct compile_options *options = &catalogue->options;
    bool ok = catalogue->tracepoints.count ||
              listing_add_tracepoints(options->arena, options->run->host, &catalogue->tracepoints, problem);
    return ok ? &catalogue->tracepoints : NULL;
}

bool catalogue_list(const struct catalogue *catalogue, const char *point, point_listing *found,
                    struct problem *problem)
{
    const struct compile_options *given = &catalogue->options;
    struct compile_options untargeted = *given;
    untargeted.run = &(struct run_options){.host = given->run->host};
    /* An alias for markers binds to whatever the command goes on to load, so the target's own files say
     * nothing. An alias for a function with no path does need the target, and so gets a second try. */
    bool names_process = strncmp(point, "process", strlen("process")) == 0;
    bool has_target = run_has_target(given->run);
    struct problem cause;
    if ((!(names_process && has_target) && compile_list_events(&untargeted, point, found, &cause)) ||
        (has_target && compile_list_events(given, point, found, &cause)))
        return true;
    return problem_set(problem, "cannot record '%s': %s", point, cause.text);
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

/* A symbol of the kernel's was looked up as its location was settled. */
static bool check_location(const struct catalogue *catalogue, const struct rule *rule,
                           struct problem *problem)
{
    struct arena *arena = catalogue->options.arena;
    struct location location;
    return location_parse(arena, rule, &location, problem) &&
           (!location.path ||
            catalogue_list(catalogue, location_point(arena, &location), &(point_listing){0}, problem));
}

bool catalogue_check(struct catalogue *catalogue, const struct rule *rule, struct problem *problem)
{
    struct arena *arena = catalogue->options.arena;
    text_list names = {0};
    if (rule->location)
        return check_location(catalogue, rule, problem);
    if (rule->kind == RULE_MARKER)
        return strpbrk(rule->pattern, ":*") ||
               problem_set(problem, "'%s' is no user event; write PROVIDER:MARKER, tracef, or a probe point",
                           rule->pattern);
    if (rule->kind == RULE_POINT)
        return rule_names_markers(rule) ||
               catalogue_list(catalogue, rule->pattern, &(point_listing){0}, problem);
    if (rule->kind == RULE_SYSCALL) {
        for (const struct syscall *call = arch_of_host(catalogue->options.run->host)->syscalls; call->name;
             call++) {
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

/* Only whether there is a counter depends on the machine. */
enum context_state catalogue_check_context(const struct catalogue *catalogue, enum domain domain,
                                           const char *name, struct problem *problem)
{
    struct host *host = catalogue->options.run->host;
    enum context_state state = context_check(name, domain, problem);
    if (!host || state == CONTEXT_UNKNOWN || domain != DOMAIN_KERNEL || !context_is_counter(name))
        return state;
    const char *reason = host_ask_one(host, catalogue->options.arena, ASK_COUNTER, name);
    problem_describe(problem, "%s", reason ? reason : "");
    return reason ? CONTEXT_LACKING : CONTEXT_USABLE;
}

bool catalogue_add_context(const struct catalogue *catalogue, struct plan *plan, enum domain domain,
                           const char *name, struct problem *problem)
{
    enum context_state state = catalogue_check_context(catalogue, domain, name, problem);
    if (state == CONTEXT_LACKING)
        report_warning("%s", problem->text);
    if (state == CONTEXT_USABLE)
        text_list_add(catalogue->options.arena, &plan->contexts[domain], name);
    return state != CONTEXT_UNKNOWN;
}
