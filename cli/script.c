#include "cli/script.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/common.h"
#include "cli/recipe.h"
#include "cli/recordings.h"
#include "cli/remote.h"
#include "compiler/compile.h"
#include "runtime/control/exchange.h"
#include "support/report.h"
#include "support/system/file.h"
#include "tools/record/output/requests.h"
#include "tools/remote/merge.h"
#include "tools/replay/hooks.h"
#include "tools/replay/player.h"
#include "trace/relay/reader.h"
#include "trace/stored/reader.h"

/* What may have been meant by a word that names no file, or NULL. */
static const char *hint_for_script(struct arena *arena, const char *word, const text_list *subcommands)
{
    if (strcmp(word, "replay") == 0 || strcmp(word, "version") == 0 || strcmp(word, "help") == 0)
        return arena_printf(arena, "did you mean --%s?", word);
    if (strstr(word, "probe") && strchr(word, '{'))
        return "a script on the command line goes after -e";
    if (text_list_has(subcommands, word))
        return "a subcommand goes before its options";
    return strpbrk(word, "./") ? NULL : suggest_name(arena, word, subcommands);
}

/* It may turn out to be a bundle. */
static struct script read_script(const struct options *options, const text_list *subcommands)
{
    const char *path = options->script_path;
    if (options->listed_point)
        return compile_listing_script(options->arena, options->listed_point);
    if (!path)
        return (struct script){"<input>", {options->script_text, strlen(options->script_text)}};
    bool is_piped = strcmp(path, "-") == 0;
    if (!is_piped && access(path, F_OK) != 0) {
        const char *cause = strerror(errno);
        const char *hint = hint_for_script(options->arena, path, subcommands);
        cli_fail("cannot read '%s': %s%s%s", path, cause, hint ? "; " : "", hint ? hint : "");
    }
    return (struct script){is_piped ? "<stdin>" : path, cli_read_input(options->arena, path)};
}

static bool is_bundle(struct script script)
{
    return bundle_has_magic(script.text.bytes, script.text.size);
}

static const char *bundle_path(const struct options *options)
{
    const char *name = options->bundle_name;
    if (!name && options->script_path && strcmp(options->script_path, "-") != 0) {
        name = file_base_name(options->script_path);
        const char *dot = strrchr(name, '.');
        name = arena_text(options->arena, name, dot && dot > name ? (size_t)(dot - name) : strlen(name));
    }
    const char *suffix = name ? strrchr(name, '.') : NULL;
    return suffix && strcmp(suffix, ".tpb") == 0
               ? name
               : arena_printf(options->arena, "%s.tpb", name ? name : "script");
}

static void write_bundle(struct options *options, const struct bundle *bundle)
{
    const char *path = bundle_path(options);
    struct buffer file = {0};
    bundle_encode(bundle, &file);
    if (!file_replace(path, file.bytes, file.length))
        cli_fail("cannot write '%s': %s", path, strerror(errno));
    buffer_free(&file);
    const char *line = arena_printf(options->arena, "%s\n", path);
    cli_write_output(options, (struct bundle_bytes){line, strlen(line)});
}

/* False if an earlier stage was all that was asked. */
static bool compile(struct options *options, struct script script, struct compiled *compiled)
{
    enum compile_goal goal = options->compile.goal;
    struct problem problem;
    options->compile.may_split = true;
    bool ok = compile_script(&options->compile, script, compiled, &problem);
    diagnostics_show(&compiled->diagnostics, !options->run.quiet, options->colouring);
    cli_require(ok, &problem);
    if (goal == GOAL_BUNDLE) {
        compiled->bundle.recipe = recipe_of(options, script);
        write_bundle(options, &compiled->bundle);
    } else if (goal != GOAL_RUN) {
        cli_write_output(options, compiled->text);
    }
    return goal == GOAL_RUN;
}

/* Gets a bundle for the one machine that the options name. Returns as compile() does. */
static bool prepare(struct options *options, struct script script, struct compiled *compiled)
{
    if (is_bundle(script)) {
        cli_decode_bundle(options, script.text, &compiled->bundle);
        compiled->ends = compiled->bundle;
    }
    if (is_bundle(script) && options->compile.merges && !exchange_is_possible(&compiled->bundle))
        cli_fail("'%s' was compiled without --merge", options->script_path);
    remote_enter(options);
    return is_bundle(script) || compile(options, script, compiled);
}

static int run_on_one_machine(struct options *options, struct script script)
{
    struct compiled compiled;
    if (!prepare(options, script, &compiled))
        return EXIT_SUCCESS;
    struct requester *requester = arena_new(options->arena, struct requester);
    if (!options->run.host && requester_init(requester, options->arena, &compiled.bundle, NULL))
        options->run.tap = &requester->tap;
    int status = cli_run(options, &compiled.bundle);
    requester_finish(requester);
    return status;
}

static int run_member(struct options *options, const struct member *member, struct script script)
{
    /* A listing goes where a script's output would. */
    options->output_path = options->run.output_path = NULL;
    if (options->compile.goal != GOAL_RUN)
        dup2(options->run.output, STDOUT_FILENO);
    struct compiled compiled;
    struct problem problem;
    if (!prepare(options, script, &compiled))
        return EXIT_SUCCESS;
    bool ok = options->compile.merges
                  ? merge_run_member(member, &compiled.bundle, &compiled.ends, &options->run, &problem)
                  : runtime_run(&compiled.bundle, &options->run, &problem);
    return cli_status(ok, &problem);
}

/* A mistake is then shown once, and not by each host. */
static void check_syntax(const struct options *options, struct script script)
{
    struct compiled compiled;
    struct problem problem;
    if (is_bundle(script) || compile_check_syntax(&options->compile, script, &compiled, &problem))
        return;
    diagnostics_show(&compiled.diagnostics, false, options->colouring);
    exit(cli_status(false, &problem));
}

static int run_on_hosts(struct options *options, struct script script)
{
    if (options->trace.path || options->trace.metadata || options->trace.syscalls)
        cli_fail("a replay runs in tscript itself, so it takes no --remote");
    bool has_several = remote_count_hosts(options) > 1;
    if (has_several && options->compile.goal == GOAL_BUNDLE)
        cli_fail("-p4 writes one bundle, so it takes one --remote");
    if (has_several)
        check_syntax(options, script);
    bool merges = options->compile.merges && options->compile.goal == GOAL_RUN;
    if (!has_several && !merges)
        return run_on_one_machine(options, script);

    struct fan fan = {.output = cli_open_output_as_is(options)};
    fan.output_path = options->run.output_path;
    remote_fan_out(options, &fan);
    if (fan.own)
        return run_member(options, fan.own, script);
    struct problem problem;
    cli_require(!merges || merge_run_ends(options->arena, &fan, &options->run, &problem), &problem);
    return fan_has_failed(&fan) ? EXIT_FAILURE : EXIT_SUCCESS;
}

static void take_machine(struct options *options, const struct arch *named, struct event_source *trace)
{
    if (named && trace->machine && named != trace->machine)
        cli_fail("-a names %s, but the trace was recorded on %s", named->name, trace->machine->title);
    trace->machine = named ? named : trace->machine ? trace->machine : replay_guess_machine(trace);
    options->compile.machine = trace->machine;
    /* It becomes part of paths. */
    if (trace->machine != arch_native() && isdigit((unsigned char)*trace->release) &&
        !strchr(trace->release, '/'))
        options->compile.kernel_release = trace->release;
}

/* The message of the first error, if all that keeps the script from compiling is events that a live session
 * may yet declare. Otherwise NULL. */
static const char *find_missing_events(struct options *options, struct script script,
                                       struct event_source *session)
{
    struct compile_options trial = options->compile;
    struct compiled compiled;
    struct problem problem;
    if (trial.goal == GOAL_RUN)
        trial.goal = GOAL_ELABORATED;
    trial.hooks = replay_hooks(options->arena, session);
    if (compile_script(&trial, script, &compiled, &problem) ||
        !replay_lacks_events(trial.hooks, &compiled.diagnostics))
        return NULL;
    vector_each(item, &compiled.diagnostics.list)
        if ((*item)->is_error)
            return (*item)->text;
    return NULL;
}

/* A live session tells its types of event only with its packets, and gains more as programs start. If the
 * wait is in vain, the compiler goes on to show what is missing. */
static void await_events(struct options *options, const struct arch *named, struct script script,
                         struct event_source *session)
{
    struct problem problem;
    for (const char *missing; (missing = find_missing_events(options, script, session));) {
        if (session->types.count)
            report_note("waiting, as %s", missing);
        else
            report_note("waiting for the session's first events");
        if (!relay_await(session, session->types.count + 1, &problem)) {
            report_note("stopped waiting: %s", problem.text);
            return;
        }
        session->machine = NULL;
        take_machine(options, named, session);
    }
}

static int replay(struct options *options, struct script script)
{
    if (is_bundle(script) || options->compile.goal == GOAL_BUNDLE)
        cli_fail("a replay is compiled for its trace, so it takes a script and makes no bundle");
    if (options->run.command || options->compile.runtime_is_given || options->compile.kernel_release)
        cli_fail("a replay runs in tscript itself, so it takes none of -c, -r and --runtime");
    struct problem problem;
    struct compiled compiled;
    options->trace.path = cli_find_trace(options->arena, options->trace.path);
    if (relay_is_address(options->trace.path))
        check_syntax(options, script);
    struct event_source *trace = stored_open(&options->trace, &problem);
    cli_require(trace, &problem);
    const struct arch *named = options->compile.machine;
    take_machine(options, named, trace);
    if (trace->is_relayed)
        await_events(options, named, script, trace);
    options->compile.hooks = replay_hooks(options->arena, trace);
    bool ok = true;
    if (compile(options, script, &compiled)) {
        options->run.output = cli_open_output(options);
        ok = replay_run(trace, replay_points(options->compile.hooks), &compiled.bundle, &options->run,
                        &problem);
    }
    events_close(trace);
    return cli_status(ok, &problem);
}

int script_main(struct options *options, const text_list *subcommands)
{
    struct script script = read_script(options, subcommands);
    if (options->extra_scripts.count && is_bundle(script))
        cli_fail("-E adds to a script, and '%s' is a bundle", script.name);
    vector_each(extra, &options->extra_scripts) {
        struct buffer joined = {0};
        buffer_append(&joined, script.text.bytes, script.text.size);
        buffer_printf(&joined, "\n%s", *extra);
        script.text.size = joined.length;
        script.text.bytes = buffer_finish(&joined, options->arena);
    }
    if (options->run.listen && remote_is_asked(&options->remote))
        cli_fail(
            "--listen serves a run on this machine, so it takes no --remote; start tscript on each host");
    if (options->run.listen && options->trace.path)
        cli_fail("--listen serves live probes, so it takes no --replay");
    if (!options->trace.path)
        recipe_follow(options, &script);
    if (remote_is_asked(&options->remote))
        return run_on_hosts(options, script);
    if (options->trace.path)
        return replay(options, script);
    if (options->trace.metadata || options->trace.syscalls)
        cli_fail("--metadata and --syscalls describe the capture of --replay, and there is none");
    const struct arch *machine = options->compile.machine;
    if (machine && machine != arch_native() && options->compile.goal == GOAL_RUN && !is_bundle(script))
        cli_fail(
            "this machine is %s, so it cannot run a script for %s; make a bundle with -p4, or use --remote",
            arch_native()->title, machine->title);
    return run_on_one_machine(options, script);
}
