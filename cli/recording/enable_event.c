/* tscript enable-event: adds events to a recording. */
#include <stdio.h>

#include "cli/common.h"
#include "cli/recording/rules.h"
#include "cli/subcommands/subcommands.h"
#include "support/report.h"
#include "tools/live/catalogue.h"

/* An unknown name is only warned of, so that a list that was written for another kernel still serves. */
int enable_event_main(struct arena *arena, int argc, char **argv)
{
    struct choice choice = {0};
    enum domain domain = read_choice(arena, &choice, true, argc, argv);
    struct store store = cli_open_store(arena);
    struct recording recording = cli_load_recording(&store, choice.session);
    if (choice.kernel)
        cli_require_kernel_events(options_new(arena));
    if (choice.all)
        vector_push(arena, &choice.names, "*");
    if (choice.all && choice.kernel && choice.syscalls == choice.tracepoints)
        vector_push(arena, &choice.names, choice.syscalls ? "kernel.trace(\"*\")" : "syscall.*");

    struct catalogue catalogue = {.options = compile_defaults(arena)};
    struct problem problem;
    size_t count = 0;
    vector_each(name, &choice.names) {
        struct rule rule = choice.all && name > choice.names.items ? rule_for(arena, *name, domain)
                                                                   : rule_of(arena, &choice, domain, *name);
        if (!catalogue_check(&catalogue, &rule, &problem)) {
            fflush(stdout);
            report_warning("%s", problem.text);
            continue;
        }
        switch_rule(arena, &recording.plan, rule, true);
        count++;
    }
    if (!count)
        cli_fail("no event was enabled");
    vector_each(name, &choice.excluded)
        switch_rule(arena, &recording.plan, rule_of(arena, &choice, domain, *name), false);
    return cli_status(recordings_update(&store, &recording, &problem), &problem);
}
