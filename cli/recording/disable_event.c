/* tscript disable-event: takes events out of a recording. */
#include <fnmatch.h>
#include <stdio.h>

#include "cli/common.h"
#include "cli/recording/rules.h"
#include "cli/subcommands/subcommands.h"

struct request {
    struct choice choice;
    enum domain domain;
    bool probes, functions;
};

/* Whether the options leave a kind of rule in question. */
static bool is_meant(const struct request *request, enum rule_kind kind)
{
    const struct choice *choice = &request->choice;
    if (!choice->syscalls && !choice->tracepoints && !request->probes && !request->functions)
        return true;
    if (kind == RULE_PROBE || kind == RULE_USER_PROBE)
        return request->probes;
    return kind == RULE_FUNCTION  ? request->functions
           : kind == RULE_SYSCALL ? choice->syscalls
                                  : choice->tracepoints;
}

/* Returns whether any was enabled. */
static bool disable_located(const struct request *request, struct plan *plan, const char *name)
{
    bool was_enabled = false;
    vector_each(rule, &plan->rules) {
        if (rule->location && rule->is_enabled && rule->domain == request->domain &&
            is_meant(request, rule->kind) && fnmatch(name, rule->pattern, 0) == 0) {
            was_enabled = true;
            rule->is_enabled = false;
            announce_rule(rule);
        }
    }
    return was_enabled;
}

static bool disable_named(struct arena *arena, const struct request *request, struct plan *plan,
                          const char *name)
{
    struct rule rule = rule_of(arena, &request->choice, request->domain, name);
    bool was_enabled = plan_enables(plan, rule.kind, rule.pattern, NULL);
    vector_each(old, &plan->rules) {
        if (old->kind == rule.kind && fnmatch(rule.pattern, old->pattern, 0) == 0) {
            was_enabled |= old->is_enabled;
            old->is_enabled = false;
        }
    }
    if (was_enabled)
        switch_rule(arena, plan, rule, false);
    return was_enabled;
}

int disable_event_main(struct arena *arena, int argc, char **argv)
{
    struct request request = {0};
    struct choice *choice = &request.choice;
    const struct option_row rows[] = {
        CHOICE_ROWS(choice),
        {'a', "all-events", NULL, "all events", .is_given = &choice->all},
        {0, "syscall", NULL, "the names are those of system calls", .is_given = &choice->syscalls},
        {0, "tracepoint", NULL, "with -k -a, only the tracepoints", .is_given = &choice->tracepoints},
        {0, "probe", NULL, "only those of --probe and --userspace-probe", .is_given = &request.probes},
        {0, "function", NULL, "only those of --function", .is_given = &request.functions},
        {0},
    };
    request.domain = read_choice(arena, choice, rows, argc, argv);
    bool is_only_located = (request.probes || request.functions) && !choice->syscalls && !choice->tracepoints;
    struct store store = cli_open_store(arena);
    struct recording recording = cli_load_recording(&store, choice->session);
    struct plan *plan = &recording.plan;
    vector_each(rule, &plan->rules)
        if (choice->all && rule->domain == request.domain && is_meant(&request, rule->kind))
            rule->is_enabled = false;
    if (choice->all)
        printf("All %s are disabled.\n", is_only_located    ? "such probes"
                                         : choice->syscalls ? "system calls"
                                         : choice->kernel   ? "kernel events"
                                                            : "user events");
    vector_each(name, &choice->names) {
        bool was_enabled = disable_located(&request, plan, *name);
        if (!is_only_located)
            was_enabled |= disable_named(arena, &request, plan, *name);
        if (!was_enabled)
            cli_fail("'%s' is not enabled; 'tscript status' shows what is", *name);
    }
    struct problem problem;
    return cli_status(recordings_update(&store, &recording, &problem), &problem);
}
