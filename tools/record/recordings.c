/* The life of a named recording: create, start, stop and destroy, as lttng has them. */
#include "tools/record/recordings.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#include "cli/common.h"
#include "cli/live.h"
#include "cli/parser.h"
#include "cli/subcommands/subcommands.h"
#include "support/report.h"
#include "support/system/file.h"
#include "tools/record/recorder.h"
#include "tools/tracef/announce.h"

static const struct flag NO_WAIT = {.letter = 'n', .name = "no-wait"};

struct store recordings_open(struct arena *arena)
{
    struct store store;
    struct problem problem;
    if (!store_open(&store, arena, &problem))
        cli_fail("%s", problem.text);
    return store;
}

struct recording recordings_load(const struct store *store, const char *name)
{
    struct recording recording;
    struct problem problem;
    if (!store_load(store, name, &recording, &problem))
        cli_fail("%s", problem.text);
    return recording;
}

static const char *why_empty(const struct recording *recording, const struct tally *tally)
{
    bool has_kernel_events = plan_has_domain(&recording->plan, DOMAIN_KERNEL);
    if (!has_kernel_events && !plan_has_domain(&recording->plan, DOMAIN_USER))
        return "no event was enabled";
    if (!tally->starts)
        return "it was never started";
    if (!has_kernel_events && !tally->programs)
        return "no program with tscript's tracef library ran as this user and with this home; "
               "give any other to 'start' with -c or -x";
    return "none of its events occurred";
}

const char *recordings_find_trace(struct arena *arena, const char *word)
{
    struct store store;
    struct problem problem;
    if (word && (strchr(word, '/') || access(word, F_OK) == 0 || !store_open(&store, arena, &problem)))
        return word;
    store = word ? store : recordings_open(arena);
    text_list names = store_names(&store);
    if (!word || text_list_has(&names, word)) {
        struct recording recording = recordings_load(&store, word);
        struct tally tally = store_tally(&store, recording.name);
        if (!tally.starts || (!tally.is_running && !tally.programs && !tally.written))
            cli_fail("%s is empty: %s", recording.name, why_empty(&recording, &tally));
        word = recording.output;
    }
    store_close(&store);
    return word;
}

void recordings_require_kernel(const struct options *options)
{
    const char *obstacle = live_kernel_obstacle(options);
    if (obstacle)
        cli_fail("kernel events cannot be recorded: %s", obstacle);
}

struct recording recordings_create(const struct store *store, const char *name, const char *output,
                                   struct plan plan)
{
    struct arena *arena = store->arena;
    char date[32];
    time_t now = time(NULL);
    strftime(date, sizeof date, "%Y%m%d-%H%M%S", localtime(&now));
    struct recording recording = {.name = name ? name : arena_printf(arena, "auto-%s", date), .plan = plan};
    struct problem problem;
    text_list names = store_names(store);
    if (!store_check_name(recording.name, &problem))
        cli_fail("%s", problem.text);
    if (text_list_has(&names, recording.name))
        cli_fail("there is a recording '%s' already; destroy it, or choose another name", recording.name);
    const char *dated =
        arena_printf(arena, "%.*s/tscript-traces/%s-%s", (int)(strrchr(store->folder, '/') - store->folder),
                     store->folder, name ? name : "auto", date);
    for (int number = 1; !output; number++) {
        const char *candidate = number > 1 ? arena_printf(arena, "%s-%d", dated, number) : dated;
        output = access(candidate, F_OK) == 0 ? NULL : candidate;
    }
    recording.output = live_prepare_folder(arena, output);
    if (!store_save(store, &recording, &problem) || !store_make_current(store, recording.name, &problem))
        cli_fail("%s", problem.text);
    printf("Recording %s created.\nTraces will be written to %s\n", recording.name, recording.output);
    return recording;
}

int create_main(struct arena *arena, int argc, char **argv)
{
    const char *output = NULL;
    const struct flag flags[] = {{'o', "output", "FOLDER", "where to write the trace", .text = &output}, {0}};
    const char *name = optional_word(flags_parse(arena, argc, argv, (struct usage){"[NAME]", 0, 1, flags}));
    struct store store = recordings_open(arena);
    recordings_create(&store, name, output, (struct plan){0});
    return EXIT_SUCCESS;
}

int set_session_main(struct arena *arena, int argc, char **argv)
{
    text_list words = flags_parse(arena, argc, argv, (struct usage){"NAME", 1, 1, &(struct flag){0}});
    struct store store = recordings_open(arena);
    struct problem problem;
    if (!store_make_current(&store, recordings_load(&store, optional_word(words)).name, &problem))
        cli_fail("%s", problem.text);
    printf("Recording %s is now the current one.\n", optional_word(words));
    return EXIT_SUCCESS;
}

/* NULL if the domain has no events. */
static struct live_source *compile_domain(const struct options *options, const struct recording *recording,
                                          enum domain domain)
{
    if (!plan_has_domain(&recording->plan, domain))
        return NULL;
    struct plan *plan = arena_new(options->arena, struct plan);
    vector_each(rule, &recording->plan.rules)
        if (rule->domain == domain)
            vector_push(options->arena, &plan->rules, *rule);
    vector_each(context, &recording->plan.contexts[domain])
        live_add_context(NULL, options->arena, plan, domain, *context);
    return live_compile(options, (struct recording_script){.plan = plan,
                                                           .may_match_nothing = true,
                                                           .runs_in_kernel = domain == DOMAIN_KERNEL});
}

/* Compiling comes first, which keeps the gap short if the recording is running. */
void recordings_launch(const struct store *store, const struct recording *recording,
                       const pid_list *processes)
{
    struct options options = {.arena = store->arena, .compiles = true};
    struct live_source *kernel = compile_domain(&options, recording, DOMAIN_KERNEL);
    struct live_source *user = compile_domain(&options, recording, DOMAIN_USER);
    struct problem problem;
    recorder_stop(store, recording->name);
    bool ok = recorder_start(store, recording, kernel, user, processes, &problem);
    if (kernel)
        events_close(&kernel->source);
    if (user)
        events_close(&user->source);
    recorder_show_log(store, recording->name);
    if (!ok && problem.text[0])
        cli_fail("%s", problem.text);
    if (!ok)
        exit(EXIT_FAILURE);
}

void recordings_update(const struct store *store, const struct recording *recording)
{
    struct problem problem;
    if (!store_save(store, recording, &problem))
        cli_fail("%s", problem.text);
    if (!store_recorder(store, recording->name))
        return;
    recordings_launch(store, recording, &(pid_list){0});
    report_note("%s was restarted with the change; events in that moment are not in the trace",
                recording->name);
}

static void advise_on_programs(const struct store *store, const struct recording *recording)
{
    puts(
        "Programs built with tscript's tracef library are recorded from now on. Those linked to LTTng's own\n"
        "liblttng-ust, and any other, are recorded only under -c or -x, as in: tscript start -c COMMAND");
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
    text_list targets = {0};
    const struct flag flags[] = {
        {'c', "command", "COMMAND", "then run this command, with its user events recorded",
         .text = &command_text},
        {'x', "pid", "PID", "record the user events of this running process", .list = &targets,
         .is_target = true},
        {0},
    };
    const char *name = optional_word(flags_parse(arena, argc, argv, (struct usage){"[NAME]", 0, 1, flags}));
    pid_list processes = flags_processes(arena, &targets);
    struct command command;
    struct problem problem;
    if (command_text && !command_parse(arena, command_text, &command, &problem))
        cli_fail("%s", problem.text);
    struct store store = recordings_open(arena);
    struct recording recording = recordings_load(&store, name);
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
        recordings_launch(&store, &recording, &processes);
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

/* Returns whether all went well. */
static bool finish(const struct store *store, const struct recording *recording, bool always_explains)
{
    bool was_running = store_recorder(store, recording->name);
    recorder_stop(store, recording->name);
    recorder_show_log(store, recording->name);
    struct tally tally = store_tally(store, recording->name);
    if (tally.is_running) {
        report_warning("the recorder of %s was killed; the trace has what was written until then",
                       recording->name);
        return true;
    }
    if (was_running)
        printf("Recording %s stopped, with %" PRIu64 " events written and %" PRIu64 " lost.\n",
               recording->name, tally.written, tally.lost);
    fflush(stdout);
    if ((was_running || always_explains) && tally.written == tally.dumped && !tally.lost && !tally.failures)
        report_warning("%s is empty: %s", recording->name, why_empty(recording, &tally));
    return !was_running || !tally.failures;
}

int stop_main(struct arena *arena, int argc, char **argv)
{
    const struct flag flags[] = {NO_WAIT, {0}};
    const char *name = optional_word(flags_parse(arena, argc, argv, (struct usage){"[NAME]", 0, 1, flags}));
    struct store store = recordings_open(arena);
    struct recording recording = recordings_load(&store, name);
    if (!store_recorder(&store, recording.name) && !store_tally(&store, recording.name).is_running)
        report_warning("%s is not running", recording.name);
    return finish(&store, &recording, false) ? EXIT_SUCCESS : EXIT_FAILURE;
}

static bool destroy(const struct store *store, const char *name)
{
    struct recording recording;
    struct problem problem;
    text_list names = store_names(store);
    bool ok = true;
    if (store_load(store, name, &recording, &problem)) {
        ok = finish(store, &recording, !store_tally(store, recording.name).starts);
        /* This removes only a folder that nothing was written to. */
        bool is_kept = rmdir(recording.output) != 0 && errno != ENOENT;
        printf("Recording %s destroyed.%s%s\n", recording.name, is_kept ? " Its trace stays in " : "",
               is_kept ? recording.output : "");
    } else if (recording.name && text_list_has(&names, recording.name)) {
        recorder_stop(store, recording.name);
        printf("Recording %s destroyed.\n", recording.name);
    } else {
        cli_fail("%s", problem.text);
    }
    store_remove(store, recording.name);
    return ok;
}

int destroy_main(struct arena *arena, int argc, char **argv)
{
    bool all = false;
    const struct flag flags[] = {
        {'a', "all", NULL, "destroy all of your recordings", .is_given = &all}, NO_WAIT, {0}};
    const char *name = optional_word(flags_parse(arena, argc, argv, (struct usage){"[NAME]", 0, 1, flags}));
    if (all && name)
        cli_fail("give either a name or --all");
    struct store store = recordings_open(arena);
    text_list names = all ? store_names(&store) : (text_list){&name, 1, 1};
    bool ok = true;
    vector_each(each, &names)
        ok &= destroy(&store, *each);
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
