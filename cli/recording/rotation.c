/* tscript rotate, enable-rotation and disable-rotation: cutting a recording's trace into chunks. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "cli/common.h"
#include "cli/recording/values.h"
#include "cli/subcommands/subcommands.h"
#include "support/report.h"

static struct recording load_rotatable(const struct store *store, const char *name)
{
    struct recording recording = cli_load_recording(store, name);
    if (recording.settings.flight.is_on)
        cli_fail("%s keeps its events in memory, so it has no trace to rotate; 'tscript snapshot record' "
                 "writes them",
                 recording.name);
    return recording;
}

int rotate_main(struct arena *arena, int argc, char **argv)
{
    const struct option_row rows[] = {NO_WAIT_ROW, {0}};
    const char *name =
        optional_word(parse_subcommand(arena, argc, argv, (struct usage){"[NAME]", 0, 1, rows, NULL}));
    struct store store = cli_open_store(arena);
    struct recording recording = load_rotatable(&store, name);
    if (!store_tally(&store, recording.name).starts)
        cli_fail("%s has no events yet; 'tscript start' starts it", recording.name);
    struct problem problem;
    const char *path;
    cli_require(recordings_rotate(&store, &recording, &path, &problem), &problem);
    if (!path)
        report_warning("%s has no trace that is not archived, so no chunk was made", recording.name);
    return EXIT_SUCCESS;
}

int enable_rotation_main(struct arena *arena, int argc, char **argv)
{
    const char *session = NULL;
    const char *size = NULL;
    const char *period = NULL;
    const struct option_row rows[] = {
        SESSION_ROW(&session),
        {0, "size", "SIZE", "rotate whenever the events take this much", .text = &size},
        {0, "timer", "TIME", "rotate this often: in microseconds, or with ms, s, m or h", .text = &period},
        {0},
    };
    parse_subcommand(arena, argc, argv, (struct usage){"--size=SIZE|--timer=TIME", 0, 0, rows, NULL});
    if (!size && !period)
        cli_fail("give --size, --timer or both");
    struct store store = cli_open_store(arena);
    struct recording recording = load_rotatable(&store, session);
    struct rotation_schedule *schedule = &recording.settings.rotation;
    if (size)
        schedule->size = parse_size("--size", size, LEAST_ROTATION_BYTES, MOST_FILE_BYTES);
    if (period)
        schedule->period = parse_microseconds("--timer", period, LEAST_ROTATION_MICROSECONDS);
    struct problem problem;
    cli_require(recordings_update(&store, &recording, &problem), &problem);
    if (size)
        printf("Recording %s rotates at %" PRIu64 " bytes.\n", recording.name, schedule->size);
    if (period)
        printf("Recording %s rotates every %" PRIu64 " us.\n", recording.name, schedule->period);
    return EXIT_SUCCESS;
}

int disable_rotation_main(struct arena *arena, int argc, char **argv)
{
    const char *session = NULL;
    bool size = false;
    bool period = false;
    const struct option_row rows[] = {
        SESSION_ROW(&session),
        {0, "size", NULL, "stop rotating by size", .is_given = &size},
        {0, "timer", NULL, "stop rotating by time", .is_given = &period},
        {0},
    };
    parse_subcommand(arena, argc, argv, (struct usage){"--size|--timer", 0, 0, rows, NULL});
    if (!size && !period)
        cli_fail("give --size, --timer or both");
    struct store store = cli_open_store(arena);
    struct recording recording = load_rotatable(&store, session);
    struct rotation_schedule *schedule = &recording.settings.rotation;
    if ((size && !schedule->size) || (period && !schedule->period))
        cli_fail("%s does not rotate by %s", recording.name, size && !schedule->size ? "size" : "time");
    *schedule = (struct rotation_schedule){size ? 0 : schedule->size, period ? 0 : schedule->period};
    struct problem problem;
    cli_require(recordings_update(&store, &recording, &problem), &problem);
    printf("Recording %s no longer rotates by %s.\n", recording.name,
           !period ? "size"
           : size  ? "size or time"
                   : "time");
    return EXIT_SUCCESS;
}
