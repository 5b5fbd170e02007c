/* tscript: compiles a script and runs it. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/common.h"
#include "cli/script.h"
#include "cli/subcommands/subcommands.h"
#include "compiler/compile.h"
#include "lang/syntax/diagnostics.h"
#include "tools/doctor/doctor.h"
#include "tools/doctor/trial.h"
#include "tools/record/recordings.h"
#include "tools/replay/player.h"
#include "trace/stored/reader.h"

static int run_doctor(struct arena *arena, int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], TRIAL_TARGET_OPTION) == 0) {
        trial_be_target();
        return EXIT_SUCCESS;
    }
    if (argc > 1)
        cli_fail("doctor takes no arguments; run a script of that name as ./doctor");
    return doctor_main(arena);
}

static const struct {
    const char *name;
    subcommand *run;
} SUBCOMMANDS[] = {
    {"doctor", run_doctor},
    {"create", create_main},
    {"set-session", set_session_main},
    {"enable-event", enable_event_main},
    {"disable-event", disable_event_main},
    {"add-context", add_context_main},
    {"start", start_main},
    {"stop", stop_main},
    {"destroy", destroy_main},
    {"list", list_main},
    {"status", status_main},
    {"record", record_main},
    {"view", view_main},
    {"convert", convert_main},
    {"rtt", rtt_main},
    {"top", top_main},
    {"profile", profile_main},
};

/* What may have been meant by a word that names no file, or NULL. */
static const char *hint_for_script(struct arena *arena, const char *word)
{
    if (strcmp(word, "help") == 0)
        return "--help shows the usage";
    if (strcmp(word, "replay") == 0 || strcmp(word, "version") == 0)
        return arena_printf(arena, "did you mean --%s?", word);
    if (strstr(word, "probe") && strchr(word, '{'))
        return "a script on the command line goes after -e";
    text_list names = {0};
    for (size_t i = 0; i < COUNT_OF(SUBCOMMANDS); i++)
        vector_push(arena, &names, SUBCOMMANDS[i].name);
    if (text_list_has(&names, word))
        return "a subcommand goes before its options";
    return strpbrk(word, "./") ? NULL : suggest_name(arena, word, &names);
}

static struct bundle_bytes read_script(const struct options *options)
{
    const char *path = options->script_path;
    if (path && strcmp(path, "-") != 0 && access(path, F_OK) != 0) {
        const char *cause = strerror(errno);
        const char *hint = hint_for_script(options->arena, path);
        cli_fail("cannot read '%s': %s%s%s", path, cause, hint ? "; " : "", hint ? hint : "");
    }
    if (path)
        return cli_read_input(options->arena, path);
    const char *text = options->listing ? arena_printf(options->arena, "probe %s {}", options->listed_point)
                                        : options->script_text;
    return (struct bundle_bytes){text, strlen(text)};
}

static int replay(struct options *options, struct bundle_bytes script)
{
    if (bundle_has_magic(script.bytes, script.size) || options->last_stage == STAGE_BUNDLE)
        cli_fail("a replay is compiled for its trace, so it takes a script and makes no bundle");
    if (options->run.command || options->runtime_is_given || options->kernel_release)
        cli_fail("a replay runs in tscript itself, so it takes none of -c, -r and --runtime");
    struct problem problem;
    struct bundle bundle;
    const char *path = recordings_find_trace(options->arena, options->replay_path);
    struct event_source *trace =
        stored_open(&(struct trace_location){path, options->metadata_path, options->syscalls_path}, &problem);
    if (!trace)
        cli_fail("%s", problem.text);
    bool ok = true;
    if (compile_script(options, trace, script, &bundle)) {
        options->run.output = cli_open_output(options);
        ok = replay_run(trace, &bundle, &options->run, &problem);
    }
    events_close(trace);
    return cli_status(ok, &problem);
}

int main(int argc, char **argv)
{
    static struct arena arena;
    struct options options = {.arena = &arena, .compiles = true};
    cli_start();
    for (size_t i = 0; i < COUNT_OF(SUBCOMMANDS) && argc > 1; i++)
        if (strcmp(argv[1], SUBCOMMANDS[i].name) == 0)
            return SUBCOMMANDS[i].run(&arena, argc - 1, argv + 1);
    options_parse(&options, argc, argv);

    struct bundle bundle;
    struct bundle_bytes input = read_script(&options);
    if (options_are_remote(&options))
        return remote_script_main(&options, input);
    if (options.replay_path)
        return replay(&options, input);
    if (options.metadata_path || options.syscalls_path)
        cli_fail("--metadata and --syscalls describe the capture of --replay, and there is none");
    if (bundle_has_magic(input.bytes, input.size))
        return cli_run_bundle(&options, input);
    return compile_script(&options, NULL, input, &bundle) ? cli_run(&options, &bundle) : EXIT_SUCCESS;
}
