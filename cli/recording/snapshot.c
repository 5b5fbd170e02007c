/* tscript snapshot: writes what a flight recorder has in memory, and says where that goes. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/common.h"
#include "cli/recording/values.h"
#include "cli/subcommands/subcommands.h"
#include "support/report.h"
#include "support/system/clock.h"
#include "tools/record/output/snapshots.h"
#include "tools/record/recorder.h"

struct request {
    struct store store;
    struct recording recording;
    struct snapshot_order order;
    const char *word; /* after the action, or NULL */
};

static const char *output_name(const struct recording *recording)
{
    return recording->settings.flight.name ? recording->settings.flight.name : DEFAULT_SNAPSHOT_NAME;
}

static void take_folder(struct request *request)
{
    struct problem problem;
    request->order.folder =
        recordings_make_folder(request->store.arena, parse_folder("a snapshot", request->word), &problem);
    cli_require(request->order.folder, &problem);
}

static void record(struct request *request)
{
    const struct store *store = &request->store;
    const char *name = request->recording.name;
    struct problem problem;
    if (!store_tally(store, name).starts)
        cli_fail("%s has no events yet; 'tscript start' starts it", name);
    if (request->word)
        take_folder(request);
    cli_require(!store_recorder(store, name) || recorder_flush(store, name, &problem), &problem);
    recorder_show_log(store, name);
    struct snapshot_result result = {0};
    struct tally *tally = store_map_tally(store, name, false, &problem);
    cli_require(tally &&
                    snapshots_write(store, &request->recording, tally, request->order, &result, &problem),
                &problem);
    if (result.path)
        printf("A snapshot of %" PRIu64 " events, over %.3f seconds, is in %s\n", result.totals.events,
               (double)(result.totals.last - result.totals.first) / SECOND, result.path);
    else
        report_warning("%s has no event in memory, so nothing was written", name);
}

static void set_output(struct request *request)
{
    struct problem problem;
    request->recording.output = request->order.folder;
    request->recording.settings.flight.name = request->order.name;
    request->recording.settings.flight.max_size = request->order.limits.size;
    cli_require(recordings_update(&request->store, &request->recording, &problem), &problem);
}

static void add_output(struct request *request)
{
    const char *earlier = request->recording.output;
    if (!request->word)
        cli_fail("add-output needs a folder");
    take_folder(request);
    set_output(request);
    printf("Snapshots will be written to %s\n", request->recording.output);
    if (earlier && strcmp(earlier, request->recording.output) != 0)
        printf("A recording has one output, so that replaces %s\n", earlier);
}

static void list_output(struct request *request)
{
    const struct recording *recording = &request->recording;
    uint64_t size = recording->settings.flight.max_size;
    printf("Snapshot output of %s:\n", recording->name);
    if (recording->output)
        printf("  [1] %s: %s%s\n", output_name(recording), recording->output,
               size ? arena_printf(request->store.arena, " (at most %" PRIu64 " bytes)", size) : "");
    else
        puts("  None");
}

static void delete_output(struct request *request)
{
    const char *which = request->word ? request->word : request->order.name;
    if (!which)
        cli_fail("del-output needs the output's number, which is 1, or its name");
    if (!request->recording.output ||
        (strcmp(which, "1") != 0 && strcmp(which, output_name(&request->recording)) != 0))
        cli_fail("%s has no output '%s'; 'tscript snapshot list-output' shows what it has",
                 request->recording.name, which);
    request->order = (struct snapshot_order){0};
    set_output(request);
    printf("Recording %s has no output now.\n", request->recording.name);
}

static const struct action {
    const char *name;
    void (*run)(struct request *request);
} ACTIONS[] = {{"record", record},
               {"add-output", add_output},
               {"list-output", list_output},
               {"del-output", delete_output},
               {0}};

int snapshot_main(struct arena *arena, int argc, char **argv)
{
    struct request request = {0};
    const char *session = NULL;
    const char *size = NULL;
    const struct option_row rows[] = {
        SESSION_ROW(&session),
        {'n', "name", "NAME", "the start of the snapshot's name, if not " DEFAULT_SNAPSHOT_NAME,
         .text = &request.order.name},
        {'m', "max-size", "SIZE", "leave the oldest events out, so that the files take at most this",
         .text = &size},
        RELAY_ROWS,
        {0},
    };
    text_list words = parse_subcommand(
        arena, argc, argv,
        (struct usage){"record [FOLDER] | add-output FOLDER | list-output | del-output 1", 1, 2, rows, NULL});
    const struct action *action = ACTIONS;
    while (action->name && strcmp(action->name, words.items[0]) != 0)
        action++;
    if (!action->name)
        cli_fail("snapshot has no action '%s'; it has record, add-output, list-output and del-output",
                 words.items[0]);
    struct problem problem;
    request.word = words.count > 1 ? words.items[1] : NULL;
    cli_require(!request.order.name || output_check_name("snapshot", request.order.name, &problem), &problem);
    if (size)
        request.order.limits.size = parse_size("--max-size", size, 0, MOST_FILE_BYTES);
    request.store = cli_open_store(arena);
    request.recording = cli_load_recording(&request.store, session);
    if (!request.recording.settings.flight.is_on)
        cli_fail(
            "%s writes all its events, so it has no snapshots; 'tscript rotate' sets those so far aside, and "
            "'tscript create --snapshot' makes a flight recorder",
            request.recording.name);
    action->run(&request);
    return EXIT_SUCCESS;
}
