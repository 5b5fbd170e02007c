/* tscript start: starts a recording's recorder, and perhaps a command. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "cli/common.h"
#include "cli/recordings.h"
#include "cli/subcommands/subcommands.h"
#include "support/report.h"
#include "support/system/file.h"
#include "tools/record/compile.h"
#include "tools/record/lttng_programs.h"
#include "tools/record/recorder.h"
#include "tools/tracef/announce.h"

static void advise_on_programs(const struct store *store, const struct recording *recording)
{
    puts("Programs that use liblttng-ust or tscript's tracef library are recorded from now on. Any other is\n"
         "recorded only under -c or -x, as in: tscript start -c COMMAND");
    fflush(stdout);
    if (lttng_daemon_is_running(store->arena))
        report_warning(
            "an LTTng daemon is running, so a program of liblttng-ust's is found only a moment after it "
            "has started; for its first events too, use -c, or end the daemon");
    text_list names = store_names(store);
    vector_each(name, &names)
        if (strcmp(*name, recording->name) != 0 && store_recorder(store, *name) &&
            access(store_path(store, *name, ANNOUNCE_SUFFIX), F_OK) == 0)
            report_warning("%s takes user events too, and a program goes into only one recording", *name);
}

/* Has the recorder take this process, which then becomes the command. */
static _Noreturn void become(struct store *store, const char *name, const struct command *command,
                             bool announces)
{
    prctl(PR_SET_NAME, file_base_name(command->program));
    if (announces &&
        !tscript_announce(store->descriptor, arena_printf(store->arena, "%s" ANNOUNCE_SUFFIX, name))) {
        recorder_show_log(store, name);
        cli_fail("the recorder could not take the command");
    }
    store_close(store);
    fflush(stdout);
    execv(command->program, command->arguments);
    cli_fail("cannot run '%s': %s", command->program, strerror(errno));
}

int start_main(struct arena *arena, int argc, char **argv)
{
    const char *command_text = NULL;
    struct options *options = options_new(arena);
    const struct option_row rows[] = {
        {'c', "command", "COMMAND", "then run this command, with its user events recorded",
         .text = &command_text},
        {'x', "pid", "PID", "record the user events of this running process", .apply = option_add_processes,
         .names_target = true},
        GLOB_ROW,
        ALL_ROW,
        {0},
    };
    const char *name =
        optional_word(parse_subcommand(arena, argc, argv, (struct usage){"[NAME]", 0, 1, rows, options}));
    pid_list processes = options->run.processes;
    struct command command;
    struct problem problem;
    if (command_text && !command_parse(arena, command_text, &command, &problem))
        cli_fail("%s", problem.text);
    struct store store = cli_open_store(arena);
    struct recording recording = cli_load_recording(&store, name);
    recording = recording_in_effect(arena, &recording);
    bool has_user_events = plan_has_domain(&recording.plan, DOMAIN_USER);
    if (processes.count && !has_user_events)
        cli_fail("-x is for user events, and %s has none; kernel events come from the whole system",
                 recording.name);
    if (store_recorder(&store, recording.name) && processes.count)
        cli_fail("%s is running; stop it, and start it again with -x", recording.name);

    if (store_recorder(&store, recording.name)) {
        if (!command_text)
            report_warning("%s is running already", recording.name);
    } else {
        cli_require(recordings_launch(&store, &recording, &processes, &problem), &problem);
        printf("Recording %s started.\n", recording.name);
        if (has_user_events)
            advise_on_programs(&store, &recording);
        else if (!plan_has_domain(&recording.plan, DOMAIN_KERNEL))
            report_warning("no event is enabled yet; see 'tscript enable-event --help'");
    }
    if (command_text)
        become(&store, recording.name, &command, has_user_events);
    return EXIT_SUCCESS;
}
