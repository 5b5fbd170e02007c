/* tscript record: a whole recording in one step, in the foreground. */
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli/common.h"
#include "cli/live.h"
#include "cli/parser.h"
#include "cli/remote.h"
#include "cli/subcommands/subcommands.h"
#include "support/report.h"
#include "tools/record/recorder.h"
#include "tools/remote/fan_out.h"

struct request {
    text_list events, contexts;
    struct run_flags run;
    bool is_system_wide, omits_contexts;
};

static void read_request(struct request *request, struct options *options, int argc, char **argv)
{
    const struct flag flags[] = {
        {'e', "events", "LIST", "tracepoints, syscall.NAME, PROVIDER:MARKER, tracef, or any probe point",
         .list = &request->events},
        {'o', "output", "FOLDER", "where to write the trace", .text = &options->output_path},
        {'c', "command", "COMMAND", "start the command, and record it and its children",
         .text = &options->command_text},
        {'x', "pid", "PID", "record this running process and its children", .list = &request->run.processes,
         .is_target = true},
        {'a', "all", NULL, "with a target, keep the kernel events of the whole system",
         .is_given = &request->is_system_wide},
        {'t', "context", "LIST", "contexts beyond pid, tid and procname", .list = &request->contexts},
        {0, "no-context", NULL, "leave those three out", .is_given = &request->omits_contexts},
        {'T', "duration", "SECONDS", "stop after this long", .text = &request->run.duration},
        {'I', "include", "FOLDER", "look for tapsets here too", .list = &options->include_folders},
        {0, "user", "NAME", "run the command as this user", .text = &options->command_user},
        {0, "runtime", "user|bpf|kmod", "where events are taken", .text = &request->run.runtime},
        {0, "on-full", "wait|drop", "what a program does when the disk cannot keep up",
         .text = &request->run.on_full},
        REMOTE_FLAGS(options, 0),
        {'v', "verbose", NULL, "say what is being done, and show the script that does it",
         .is_given = &options->run.verbose},
        {0},
    };
    text_list words =
        flags_parse(options->arena, argc, argv,
                    (struct usage){"-e EVENTS -o FOLDER [-c COMMAND | -x PID]", 0, SIZE_MAX, flags});
    if (words.count)
        cli_fail("'%s' is no option; give a command to -c, in quotes", *words.items);
    if (!request->events.count || !options->output_path)
        cli_fail(
            "record needs events and a folder, as in: tscript record -e sched_switch -o trace -c COMMAND");
}

static void add_contexts(const struct options *options, const struct request *request, struct plan *plan)
{
    static const char *const DEFAULTS[][3] = {
        [DOMAIN_KERNEL] = {"pid", "tid", "procname"}, [DOMAIN_USER] = {"vpid", "vtid", "procname"}};
    for (enum domain domain = DOMAIN_KERNEL; domain <= DOMAIN_USER; domain++) {
        for (size_t i = 0; i < COUNT_OF(DEFAULTS[0]) && !request->omits_contexts; i++)
            live_add_context(options->run.host, options->arena, plan, domain, DEFAULTS[domain][i]);
        vector_each(name, &request->contexts)
            if (domain == DOMAIN_KERNEL || context_expression(*name))
                live_add_context(options->run.host, options->arena, plan, domain, *name);
    }
}

/* Each of several hosts gets a folder inside the one that was named. */
static void spread(struct options *options)
{
    if (remote_labels(options).count < 2)
        return;
    live_prepare_folder(options->arena, options->output_path);
    const char *name = remote_file_label(options->arena, remote_fan_out(options));
    options->output_path = arena_printf(options->arena, "%s/%s", options->output_path, name);
}

int record_main(struct arena *arena, int argc, char **argv)
{
    struct options options = {.arena = arena, .compiles = true};
    struct request request = {0};
    read_request(&request, &options, argc, argv);
    options_take_flags(&options, &request.run);
    spread(&options);
    remote_enter(&options);

    struct plan plan = {0};
    struct problem problem;
    struct catalogue *catalogue = live_catalogue(&options);
    vector_each(name, &request.events) {
        struct rule rule = rule_for(arena, *name, DOMAINS);
        if (!catalogue_check(catalogue, &rule, &problem))
            cli_fail("%s", problem.text);
        plan_add(arena, &plan, rule);
    }
    add_contexts(&options, &request, &plan);
    bool has_target = run_has_target(&options.run);
    struct live_source *live = live_compile(
        &options,
        (struct recording_script){.plan = &plan,
                                  .catalogue = catalogue,
                                  .follows_target = has_target && !request.is_system_wide,
                                  .targets = options.run.processes,
                                  .runs_in_kernel = options.runtime_is_given ? options.runtime != RUNTIME_USER
                                                                             : !has_target});

    const char *folder = live_prepare_folder(arena, options.output_path);
    const char *folders[DOMAINS] = {arena_printf(arena, "%s/kernel", folder),
                                    arena_printf(arena, "%s/ust", folder)};
    struct ctf_totals totals;
    if (!options.run.command && !options.run.duration && isatty(STDERR_FILENO))
        report_note("recording; press Ctrl-C to stop");
    bool ok = record_into(live, folders, -1, &totals);
    if (ok && totals.written == live->dump_count && !totals.lost)
        report_warning("the recording is empty: none of its events occurred%s",
                       live->script.follows_target ? " in the target" : "");
    else if (totals.lost)
        report_warning("%" PRIu64 " events were recorded, and %" PRIu64 " lost", totals.written, totals.lost);
    else if (ok && (options.run.verbose || isatty(STDERR_FILENO)))
        report_note("%" PRIu64 " events are in %s", totals.written, options.output_path);
    events_close(&live->source);
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
