#include "tools/record/recordings.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "support/report.h"
#include "support/system/file.h"
#include "tools/record/compile.h"
#include "tools/record/output/memory.h"
#include "tools/record/output/requests.h"
#include "tools/record/output/snapshots.h"
#include "tools/record/recorder.h"
#include "trace/folders.h"

static const char *why_empty(const struct recording *recording, const struct tally *tally)
{
    bool has_kernel_events = plan_has_domain(&recording->plan, DOMAIN_KERNEL);
    if (!has_kernel_events && !plan_has_domain(&recording->plan, DOMAIN_USER))
        return "no event was enabled";
    if (!tally->starts)
        return "it was never started";
    if (!has_kernel_events && !tally->programs)
        return "no program with liblttng-ust or tscript's tracef library ran as this user and with this "
               "home, unless in another recording; "
               "give any other to 'start' with -c or -x";
    return "none of its events occurred";
}

static const char *trace_of(const struct store *store, const char *name, struct problem *problem)
{
    struct recording recording;
    if (!store_load(store, name, &recording, problem))
        return NULL;
    if (recording.settings.flight.is_on) {
        const char *latest = snapshots_latest(store, recording.name);
        if (!latest)
            problem_describe(problem,
                             "%s has its events only in memory; 'tscript snapshot record' writes them",
                             recording.name);
        return latest;
    }
    struct tally tally = store_tally(store, recording.name);
    if (tally.starts && (tally.is_running || tally.programs || tally.written))
        return recording.output;
    problem_describe(problem, "%s is empty: %s", recording.name, why_empty(&recording, &tally));
    return NULL;
}

const char *recordings_find_trace(struct arena *arena, const char *word, struct problem *problem)
{
    struct store store;
    if ((word && (strchr(word, '/') || access(word, F_OK) == 0)) || !store_open(&store, arena, problem))
        return word;
    text_list names = store_names(&store);
    const char *path = !word || text_list_has(&names, word) ? trace_of(&store, word, problem) : word;
    store_close(&store);
    return path;
}

const char *recordings_make_folder(struct arena *arena, const char *path, struct problem *problem)
{
    const char *full =
        make_folders(path) && access(path, R_OK | W_OK) == 0 ? file_real_path(arena, path) : NULL;
    if (!full)
        problem_describe(problem, "cannot write a trace to '%s': %s", path, strerror(errno));
    return full;
}

bool recordings_folder_is_used(const char *path)
{
    struct arena arena = {0};
    text_list names = folder_entries(&arena, path);
    bool is_used = names.count > text_list_has(&names, "lost+found");
    arena_free(&arena);
    return is_used;
}

const char *recordings_prepare_folder(struct arena *arena, const char *path, struct problem *problem)
{
    const char *full = recordings_make_folder(arena, path, problem);
    if (!full || !recordings_folder_is_used(full))
        return full;
    problem_describe(problem, "'%s' is not empty; remove it, or name another folder", path);
    return NULL;
}

const char *recordings_traces_folder(const struct store *store)
{
    int home_length = (int)(strrchr(store->folder, '/') - store->folder);
    return arena_printf(store->arena, "%.*s/tscript-traces", home_length, store->folder);
}

static bool create(const struct store *store, struct recording *recording, bool has_output,
                   struct problem *problem)
{
    char date[32];
    time_t now = time(NULL);
    strftime(date, sizeof date, "%Y%m%d-%H%M%S", localtime(&now));
    const char *stem = recording->name ? recording->name : "auto";
    if (!recording->name)
        recording->name = arena_printf(store->arena, "%s-%s", stem, date);
    text_list names = store_names(store);
    if (!store_check_name(recording->name, problem))
        return false;
    if (text_list_has(&names, recording->name))
        return problem_set(problem, "there is a recording '%s' already; destroy it, or choose another name",
                           recording->name);
    bool is_in_flight = recording->settings.flight.is_on;
    const char *output =
        recording->output
            ? recording->output
            : folder_unused(store->arena, arena_printf(store->arena, "%s/%s-%s",
                                                       recordings_traces_folder(store), stem, date));
    if (has_output &&
        !(recording->output = (is_in_flight ? recordings_make_folder
                                            : recordings_prepare_folder)(store->arena, output, problem)))
        return false;
    if (!store_save(store, recording, problem) || !store_make_current(store, recording->name, problem))
        return false;
    printf("Recording %s created.\n", recording->name);
    if (is_in_flight)
        puts("It keeps its latest events in memory, until 'tscript snapshot record' writes them.");
    if (has_output)
        printf("%s will be written to %s\n", is_in_flight ? "Snapshots" : "Traces", recording->output);
    return true;
}

bool recordings_create(const struct store *store, struct recording *recording, struct problem *problem)
{
    return create(store, recording, true, problem);
}

bool recordings_create_without_output(const struct store *store, struct recording *recording,
                                      struct problem *problem)
{
    return create(store, recording, false, problem);
}

/* Gets all that its recorder needs. */
static bool make_ready(const struct store *store, const struct recording *effective,
                       struct live_source *sources[DOMAINS], struct problem *problem)
{
    if (!recording_compile_all(store->arena, effective, sources, problem))
        return false;
    bool ok = flight_memory_prepare(store, effective, problem);
    if (!ok)
        recording_close_sources(sources);
    return ok;
}

bool recordings_launch(const struct store *store, const struct recording *recording,
                       const pid_list *processes, struct problem *problem)
{
    struct live_source *sources[DOMAINS];
    struct recording effective = recording_in_effect(store->arena, recording);
    if (!make_ready(store, &effective, sources, problem))
        return false;
    bool ok = recorder_start(store, &effective, sources, processes, problem);
    recorder_show_log(store, recording->name);
    recording_close_sources(sources);
    return ok;
}

/* New programs wait while the recorder compiles. So that is done here first, which fills the cache. */
bool recordings_update(const struct store *store, const struct recording *recording, struct problem *problem)
{
    if (!store_recorder(store, recording->name))
        return store_save(store, recording, problem);
    struct recording old;
    struct recording effective = recording_in_effect(store->arena, recording);
    struct live_source *sources[DOMAINS];
    if (!store_load(store, recording->name, &old, problem) ||
        !make_ready(store, &effective, sources, problem))
        return false;
    recording_close_sources(sources);
    bool ok = store_save(store, recording, problem) && recorder_change(store, recording->name, problem);
    recorder_show_log(store, recording->name);
    if (!ok)
        store_save(store, &old, &(struct problem){0});
    return ok;
}

bool recordings_stop(const struct store *store, const struct recording *recording, bool always_explains)
{
    bool is_in_flight = recording->settings.flight.is_on;
    bool was_running = store_recorder(store, recording->name);
    recorder_stop(store, recording->name);
    recorder_show_log(store, recording->name);
    struct tally tally = store_tally(store, recording->name);
    if (tally.is_running) {
        report_warning("the recorder of %s was killed; %s until then", recording->name,
                       is_in_flight ? "its memory has what was recorded" : "the trace has what was written");
        return true;
    }
    if (was_running)
        printf("Recording %s stopped, with %" PRIu64 " events %s and %" PRIu64 " lost.\n", recording->name,
               tally.written, is_in_flight ? "recorded" : "written", tally.lost);
    if (was_running && tally.requests)
        printf("%s.\n", requests_describe(store->arena, &tally));
    fflush(stdout);
    if ((was_running || always_explains) && tally.written == tally.dumped && !tally.lost && !tally.failures)
        report_warning("%s is empty: %s", recording->name, why_empty(recording, &tally));
    return !was_running || !tally.failures;
}

bool recordings_rotate(const struct store *store, const struct recording *recording, const char **path,
                       struct problem *problem)
{
    char chunk[CHUNK_NAME_BYTES] = "";
    bool ok;
    if (store_recorder(store, recording->name)) {
        ok = recorder_rotate(store, recording->name, chunk, problem);
        recorder_show_log(store, recording->name);
    } else {
        struct tally *tally = store_map_tally(store, recording->name, false, problem);
        ok = tally && chunks_begin(store->arena, recording->output, problem) &&
             chunks_finish(store->arena, recording->output, &(text_list){0}, tally, chunk, problem);
        if (ok)
            tally->chunk_bytes = 0;
    }
    *path = ok && *chunk ? arena_printf(store->arena, "%s/archives/%s", recording->output, chunk) : NULL;
    if (*path)
        printf("The events so far are archived in %s\n", *path);
    return ok;
}

/* As in LTTng, a recording that rotates ends with all of its events in chunks. */
static bool archive_rest(const struct store *store, const struct recording *recording)
{
    const struct rotation_schedule *schedule = &recording->settings.rotation;
    const char *path;
    struct problem problem;
    bool rotates = schedule->size || schedule->period || store_tally(store, recording->name).chunks;
    if (!rotates || recording->settings.flight.is_on || access(recording->output, F_OK) != 0 ||
        recordings_rotate(store, recording, &path, &problem))
        return true;
    report_error("%s", problem.text);
    return false;
}

bool recordings_destroy(const struct store *store, const char *name, struct problem *problem)
{
    struct recording recording;
    text_list names = store_names(store);
    bool ok = true;
    if (store_load(store, name, &recording, problem)) {
        ok = recordings_stop(store, &recording, !store_tally(store, recording.name).starts);
        ok &= archive_rest(store, &recording);
        /* This removes only a folder that nothing was written to. */
        bool is_kept = recording.output && rmdir(recording.output) != 0 && errno != ENOENT;
        const char *kept =
            recording.settings.flight.is_on ? " Its snapshots stay in " : " Its trace stays in ";
        printf("Recording %s destroyed.%s%s\n", recording.name, is_kept ? kept : "",
               is_kept ? recording.output : "");
    } else if (recording.name && text_list_has(&names, recording.name)) {
        recorder_stop(store, recording.name);
        printf("Recording %s destroyed.\n", recording.name);
    } else {
        return false;
    }
    flight_memory_remove(store, recording.name);
    store_remove(store, recording.name);
    problem->text[0] = '\0';
    return ok;
}
