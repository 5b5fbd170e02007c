#include "tools/record/recordings.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "support/report.h"
#include "support/system/file.h"
#include "tools/record/compile.h"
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
        return "no program with tscript's tracef library ran as this user and with this home; "
               "give any other to 'start' with -c or -x";
    return "none of its events occurred";
}

static const char *trace_of(const struct store *store, const char *name, struct problem *problem)
{
    struct recording recording;
    if (!store_load(store, name, &recording, problem))
        return NULL;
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

const char *recordings_prepare_folder(struct arena *arena, const char *path, struct problem *problem)
{
    const char *full = make_folders(path) && access(path, W_OK) == 0 ? file_real_path(arena, path) : NULL;
    DIR *stream = full ? opendir(full) : NULL;
    if (!stream) {
        problem_describe(problem, "cannot write a trace to '%s': %s", path, strerror(errno));
        return NULL;
    }
    for (const struct dirent *entry; full && (entry = readdir(stream));) {
        if (entry->d_name[0] != '.' && strcmp(entry->d_name, "lost+found") != 0) {
            problem_describe(problem, "'%s' is not empty; remove it, or name another folder", path);
            full = NULL;
        }
    }
    closedir(stream);
    return full;
}

/* A folder in tscript-traces, beside the store, that does not exist yet. */
static const char *fresh_output(const struct store *store, const char *name, const char *date)
{
    int home_length = (int)(strrchr(store->folder, '/') - store->folder);
    const char *dated =
        arena_printf(store->arena, "%.*s/tscript-traces/%s-%s", home_length, store->folder, name, date);
    const char *output = dated;
    for (int number = 2; access(output, F_OK) == 0; number++)
        output = arena_printf(store->arena, "%s-%d", dated, number);
    return output;
}

bool recordings_create(const struct store *store, struct recording *recording, struct problem *problem)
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
    const char *output = recording->output ? recording->output : fresh_output(store, stem, date);
    recording->output = recordings_prepare_folder(store->arena, output, problem);
    if (!recording->output || !store_save(store, recording, problem) ||
        !store_make_current(store, recording->name, problem))
        return false;
    printf("Recording %s created.\nTraces will be written to %s\n", recording->name, recording->output);
    return true;
}

bool recordings_launch(const struct store *store, const struct recording *recording,
                       const pid_list *processes, struct problem *problem)
{
    struct live_source *sources[DOMAINS];
    if (!recording_compile_all(store->arena, recording, sources, problem))
        return false;
    bool ok = recorder_start(store, recording, sources, processes, problem);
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
    struct live_source *sources[DOMAINS];
    if (!store_load(store, recording->name, &old, problem) ||
        !recording_compile_all(store->arena, recording, sources, problem))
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

bool recordings_destroy(const struct store *store, const char *name, struct problem *problem)
{
    struct recording recording;
    text_list names = store_names(store);
    bool ok = true;
    if (store_load(store, name, &recording, problem)) {
        ok = recordings_stop(store, &recording, !store_tally(store, recording.name).starts);
        /* This removes only a folder that nothing was written to. */
        bool is_kept = rmdir(recording.output) != 0 && errno != ENOENT;
        printf("Recording %s destroyed.%s%s\n", recording.name, is_kept ? " Its trace stays in " : "",
               is_kept ? recording.output : "");
    } else if (recording.name && text_list_has(&names, recording.name)) {
        recorder_stop(store, recording.name);
        printf("Recording %s destroyed.\n", recording.name);
    } else {
        return false;
    }
    store_remove(store, recording.name);
    problem->text[0] = '\0';
    return ok;
}
