/* tscript disable-event: takes events out of a recording. */
#include <fnmatch.h>
#include <stdio.h>

#include "cli/common.h"
#include "cli/recording/rules.h"
#include "cli/subcommands/subcommands.h"

int disable_event_main(struct arena *arena, int argc, char **argv)
{
    struct choice choice = {0};
    enum domain domain = read_choice(arena, &choice, false, argc, argv);
    struct store store = cli_open_store(arena);
    struct recording recording = cli_load_recording(&store, choice.session);
    struct plan *plan = &recording.plan;
    vector_each(rule, &plan->rules)
        if (choice.all && rule->domain == domain &&
            (rule->kind == RULE_SYSCALL ? !choice.tracepoints : !choice.syscalls))
            rule->is_enabled = false;
    if (choice.all)
        printf("All %s are disabled.\n",
               choice.syscalls ? "system calls" : (choice.kernel ? "kernel events" : "user events"));
    vector_each(name, &choice.names) {
        struct rule rule = rule_of(arena, &choice, domain, *name);
        bool was_enabled = plan_enables(plan, rule.kind, rule.pattern, rule.pattern);
        vector_each(old, &plan->rules) {
            if (old->kind == rule.kind && fnmatch(rule.pattern, old->pattern, 0) == 0) {
                was_enabled |= old->is_enabled;
                old->is_enabled = false;
            }
        }
        if (!was_enabled)
            cli_fail("'%s' is not enabled; 'tscript status' shows what is", *name);
        switch_rule(arena, plan, rule, false);
    }
    struct problem problem;
    return cli_status(recordings_update(&store, &recording, &problem), &problem);
}
