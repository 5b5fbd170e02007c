/* tscript list: the recordings, one of them, or the events that there are to record. */
#include <stdlib.h>

#include "cli/common.h"
#include "cli/recording/rules.h"
#include "cli/subcommands/subcommands.h"
#include "tools/record/listing.h"

int list_main(struct arena *arena, int argc, char **argv)
{
    bool kernel = false;
    bool user = false;
    bool syscalls = false;
    bool fields = false;
    const struct option_row rows[] = {
        {'k', "kernel", NULL, "list the kernel's events", .is_given = &kernel},
        {0, "syscall", NULL, "list its system calls instead", .is_given = &syscalls},
        {'u', "userspace", NULL, "list the events of running programs that use LTTng's library or tracef",
         .is_given = &user},
        {'f', "fields", NULL, "with -u, list their fields too", .is_given = &fields},
        {'S', .is_given = &syscalls},
        {'c', "channel", "NAME", .refusal = "'tscript list NAME' shows all of a recording"},
        {'d', "domain", .refusal = "'tscript list NAME' shows all of a recording"},
        AGENT_ROWS,
        {0},
    };
    const char *name =
        optional_word(parse_subcommand(arena, argc, argv, (struct usage){"[NAME]", 0, 1, rows, NULL}));
    struct problem problem;
    if (!name && syscalls)
        list_calls(arena);
    else if (!name && kernel)
        cli_require(list_tracepoints(arena, &problem), &problem);
    if (!name && (kernel || syscalls) && !user)
        return EXIT_SUCCESS;
    struct store store = cli_open_store(arena);
    if (name)
        return cli_status(list_recording(&store, name, &problem), &problem);
    if (user)
        list_programs(&store, fields);
    else
        list_recordings(&store);
    return EXIT_SUCCESS;
}
