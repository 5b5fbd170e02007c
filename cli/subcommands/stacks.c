/* tscript stacks: what each thread of a running process is doing. */
#include <stdlib.h>

#include "cli/common.h"
#include "cli/remote.h"
#include "cli/subcommands/subcommands.h"
#include "tools/profile/take.h"
#include "tools/profile/write.h"

int stacks_main(struct arena *arena, int argc, char **argv)
{
    struct options *options = options_new(arena);
    struct sampling sampling = {.subject = SAMPLE_EACH_THREAD, .depth = MOST_DEPTH, .is_from_outside = true};
    const char *depth = NULL;
    const struct option_row rows[] = {
        {'x', "pid", "PID", "show this running process and its children", .apply = option_add_processes,
         .names_target = true},
        {0, "native", NULL, "keep an interpreter's own frames among its script's",
         .is_given = &sampling.keeps_native},
        {0, "depth", "N", "keep this many frames of a stack, and not 1000", .text = &depth},
        {0, "memory", "SIZE", "the budget for symbols and stacks, such as 256M", .apply = option_set_memory},
        REMOTE_ROWS(options, 0),
        VERBOSE_ROW(options),
        {0},
    };
    text_list words =
        parse_subcommand(arena, argc, argv, (struct usage){"-x PID", 0, SIZE_MAX, rows, options});
    if (words.count || !options->run.processes.count)
        cli_fail("stacks needs a running process, as -x PID, and takes no other argument");
    if (options->remote.hosts.count > 1)
        cli_fail("a process is on one host, so stacks takes one --remote");
    if (depth)
        sampling.depth = (uint64_t)parse_number("--depth", depth, 1, MOST_DEPTH);
    options_find_target(options);
    remote_fork_hosts(options);
    remote_enter(options);

    struct profile profile = {.arena = arena, .keeps_lines = true};
    struct problem problem;
    enum taking outcome = take_with_script(&options->compile, &sampling, &profile, &problem);
    cli_require(outcome != NOT_TAKEN, &problem);
    if (!profile.samples && outcome == TAKEN)
        cli_fail("process %d has ended", *options->run.processes.items);
    struct buffer text = {0};
    profile_write_threads(&profile, &text);
    cli_write_output(options, (struct bundle_bytes){text.bytes, text.length});
    buffer_free(&text);
    return outcome == TAKEN ? EXIT_SUCCESS : EXIT_FAILURE;
}
