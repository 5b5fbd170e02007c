/* tscript add-context: adds a field to every event of a recording. */
#include <stdio.h>
#include <stdlib.h>

#include "cli/common.h"
#include "cli/recording/rules.h"
#include "cli/subcommands/subcommands.h"
#include "tools/live/catalogue.h"

static void list_contexts(struct arena *arena, const struct choice *choice)
{
    text_list names = context_names(arena, choice->user ? DOMAIN_USER : DOMAIN_KERNEL);
    vector_each(name, &names)
        puts(*name);
    if (!choice->user)
        puts("perf:cpu:COUNTER, such as perf:cpu:cache-misses and perf:cpu:major-faults");
}

int add_context_main(struct arena *arena, int argc, char **argv)
{
    struct choice choice = {0};
    bool lists = false;
    const struct option_row rows[] = {
        CHOICE_ROWS(&choice),
        {'t', "type", "CONTEXT", "such as pid, procname, callstack-user, net_ns or perf:cache-misses",
         .list = &choice.names},
        {0, "list", NULL, "show the contexts that there are", .is_given = &lists},
        {0},
    };
    parse_subcommand(arena, argc, argv, (struct usage){"-k|-u -t CONTEXT...", 0, 0, rows, NULL});
    if (lists) {
        list_contexts(arena, &choice);
        return EXIT_SUCCESS;
    }
    if (choice.kernel == choice.user || !choice.names.count)
        cli_fail("give one of --kernel (-k) and --userspace (-u), and each context with -t");
    enum domain domain = choice.kernel ? DOMAIN_KERNEL : DOMAIN_USER;
    struct store store = cli_open_store(arena);
    struct recording recording = cli_load_recording(&store, choice.session);
    struct catalogue catalogue = {.options = compile_defaults(arena)};
    struct problem problem;
    struct plan usable = {0};
    vector_each(name, &choice.names)
        cli_require(catalogue_add_context(&catalogue, &usable, domain, *name, &problem), &problem);
    text_list added = usable.contexts[domain];
    vector_each(name, &added)
        text_list_add(arena, &recording.plan.contexts[domain], *name);
    if (!added.count)
        return EXIT_SUCCESS;
    cli_require(recordings_update(&store, &recording, &problem), &problem);
    printf("%s events now carry %s.\n", choice.kernel ? "Kernel" : "User",
           text_list_join(arena, &added, ", "));
    return EXIT_SUCCESS;
}
