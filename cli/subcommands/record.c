/* tscript record: a whole recording in one step, in the foreground. */
#include "cli/common.h"
#include "cli/recording/rules.h"
#include "cli/remote.h"
#include "cli/subcommands/subcommands.h"
#include "tools/record/foreground.h"
#include "tools/record/recordings.h"

static void read_request(struct foreground_recording *request, struct options *options, int argc, char **argv)
{
    struct conditions conditions = {0};
    const struct option_row rows[] = {
        {'e', "events", "LIST", "tracepoints, syscall.NAME, PROVIDER:MARKER, tracef, or any probe point",
         .list = &request->events},
        {'o', "output", "FOLDER", "where to write the trace", .text = &request->folder},
        CONDITION_ROWS(&conditions),
        TARGET_ROWS(options, "record"),
        {'a', "all", NULL, "with a target, keep the kernel events of the whole system",
         .is_given = &request->is_system_wide},
        {'t', "context", "LIST", "contexts beyond pid, tid and procname", .list = &request->contexts},
        {0, "no-context", NULL, "leave those three out", .is_given = &request->omits_contexts},
        {'T', "duration", "SECONDS", "stop after this long", .apply = option_set_duration},
        {'I', "include", "FOLDER", "look for tapsets here too", .list = &options->compile.include_folders},
        {0, "runtime", "user|bpf|kmod", "where events are taken", .apply = option_set_runtime},
        {0, "on-full", "wait|drop", "what a program does when the disk cannot keep up",
         .apply = option_set_on_full},
        REMOTE_ROWS(options, 0),
        VERBOSE_ROW(options),
        {0},
    };
    text_list words = parse_subcommand(
        options->arena, argc, argv,
        (struct usage){"-e EVENTS -o FOLDER [-c COMMAND | -x PID]", 0, SIZE_MAX, rows, options});
    if (words.count)
        cli_fail("'%s' is no option; give a command to -c, in quotes", *words.items);
    if (!request->events.count || !request->folder)
        cli_fail(
            "record needs events and a folder, as in: tscript record -e sched_switch -o trace -c COMMAND");
    struct rule rule = read_conditions(options->arena, &conditions);
    request->filter = rule.filter;
    request->level = rule.level;
}

/* Each of several hosts gets a folder inside the one that was named. */
static const char *spread(struct options *options, const char *folder)
{
    if (remote_count_hosts(options) < 2)
        return folder;
    struct problem problem;
    cli_require(recordings_prepare_folder(options->arena, folder, &problem), &problem);
    const char *name = remote_file_label(options->arena, remote_fork_hosts(options));
    return arena_printf(options->arena, "%s/%s", folder, name);
}

int record_main(struct arena *arena, int argc, char **argv)
{
    struct options *options = options_new(arena);
    struct foreground_recording request = {0};
    read_request(&request, options, argc, argv);
    options_find_target(options);
    request.folder = spread(options, request.folder);
    remote_enter(options);
    struct problem problem;
    return cli_status(record_in_foreground(&request, &options->compile, &problem), &problem);
}
