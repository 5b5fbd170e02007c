/* tscript save and load: recordings' settings in files that outlast them. */
#include <errno.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/common.h"
#include "cli/recording/values.h"
#include "cli/subcommands/subcommands.h"
#include "support/printable.h"
#include "support/system/file.h"
#include "trace/folders.h"

typedef VECTOR(struct recording) recording_list;

static const char *default_folder(const struct store *store)
{
    return store_path(store, "saved", "");
}

/* A folder that tscript made up is left out, so that the file suits any home and each load gets a new one. */
static bool save(const struct store *store, const char *name, const char *folder, bool forces,
                 struct problem *problem)
{
    struct arena *arena = store->arena;
    struct recording recording;
    if (!store_load(store, name, &recording, problem))
        return false;
    const char *traces = file_real_path(arena, recordings_traces_folder(store));
    if (recording.output && traces && strncmp(recording.output, traces, strlen(traces)) == 0 &&
        fnmatch("/*-+([0-9])-+([0-9])", recording.output + strlen(traces), FNM_EXTMATCH | FNM_PATHNAME) == 0)
        recording.output = NULL;
    const char *path = arena_printf(arena, "%s/%s" SETTINGS_SUFFIX, folder, name);
    if (!make_folders(folder))
        return problem_set(problem, "cannot save in '%s': %s", folder, strerror(errno));
    if (!forces && access(path, F_OK) == 0)
        return problem_set(problem, "'%s' exists; --force replaces it", path);
    if (!store_write_settings(arena, path, &recording, problem))
        return false;
    printf("Recording %s saved in %s\n", name, path);
    return true;
}

int save_main(struct arena *arena, int argc, char **argv)
{
    bool all = false;
    bool forces = false;
    const char *folder = NULL;
    const struct option_row rows[] = {
        {'a', "all", NULL, "save all of your recordings, as without a name", .is_given = &all},
        {'f', "force", NULL, "replace files that exist", .is_given = &forces},
        {'o', "output-path", "FOLDER", "where to save, if not where load looks by default", .text = &folder},
        {0},
    };
    const char *name =
        optional_word(parse_subcommand(arena, argc, argv, (struct usage){"[NAME]", 0, 1, rows, NULL}));
    if (all && name)
        cli_fail("give either a name or --all");
    struct store store = cli_open_store(arena);
    text_list names = name ? (text_list){&name, 1, 1} : store_names(&store);
    if (!names.count)
        cli_fail("there is no recording; make one with 'tscript create NAME'");
    folder = folder ? parse_folder("--output-path", folder) : default_folder(&store);
    struct problem problem;
    bool ok = true;
    vector_each(each, &names)
        ok &= cli_status(save(&store, *each, folder, forces, &problem), &problem) == EXIT_SUCCESS;
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}

/* LTTng's files count only where there is none of ours, so that the user hears why they are not loaded. */
static text_list files_in(struct arena *arena, const char *folder)
{
    text_list ours = {0};
    text_list foreign = {0};
    text_list names = folder_entries(arena, folder);
    vector_each(name, &names) {
        if (fnmatch("*" SETTINGS_SUFFIX, *name, 0) == 0)
            vector_push(arena, &ours, arena_printf(arena, "%s/%s", folder, *name));
        else if (fnmatch("*.lttng", *name, 0) == 0)
            vector_push(arena, &foreign, arena_printf(arena, "%s/%s", folder, *name));
    }
    return ours.count ? ours : foreign;
}

/* One without a name in it is named after its file. */
static struct recording read_saved(struct arena *arena, const char *path)
{
    struct recording recording = {0};
    struct problem problem;
    cli_require(store_read_settings(arena, path, &recording, &problem), &problem);
    const char *base = file_base_name(path);
    const char *dot = strrchr(base, '.');
    if (!recording.name)
        recording.name = arena_text(arena, base, dot ? (size_t)(dot - base) : strlen(base));
    return recording;
}

/* A NULL name stands for all. */
static recording_list find_saved(const struct store *store, const char *path, const char *name)
{
    struct arena *arena = store->arena;
    struct stat status;
    bool is_folder = !path || (stat(path, &status) == 0 && S_ISDIR(status.st_mode));
    path = path ? path : default_folder(store);
    const char *own = name ? arena_printf(arena, "%s/%s" SETTINGS_SUFFIX, path, name) : NULL;
    text_list files = !is_folder                      ? (text_list){&path, 1, 1}
                      : own && access(own, F_OK) == 0 ? (text_list){&own, 1, 1}
                                                      : files_in(arena, path);
    recording_list found = {0};
    vector_each(file, &files) {
        struct recording recording = read_saved(arena, *file);
        vector_each(other, &found)
            if (strcmp(other->name, recording.name) == 0)
                cli_fail("two files in '%s' have the recording '%s'; give one of them to --input-path", path,
                         other->name);
        if (!name || strcmp(name, recording.name) == 0)
            vector_push(arena, &found, recording);
    }
    if (!found.count)
        cli_fail("no recording%s is saved in '%s'", name ? arena_printf(arena, " '%s'", name) : "", path);
    return found;
}

/* The saved folder often has the trace of an earlier time, which stays as it is. */
static void load(const struct store *store, struct recording *recording)
{
    struct problem problem;
    text_list names = store_names(store);
    bool is_in_flight = recording->settings.flight.is_on;
    if (recording->output)
        cli_require(recordings_make_folder(store->arena, recording->output, &problem), &problem);
    if (text_list_has(&names, recording->name))
        cli_status(recordings_destroy(store, recording->name, &problem), &problem);
    if (recording->output && !is_in_flight && recordings_folder_is_used(recording->output))
        recording->output = folder_unused(store->arena, file_real_path(store->arena, recording->output));
    cli_require(recordings_create(store, recording, &problem), &problem);
    if (recording->settings.flight.script)
        printf("Once started, it runs the script %s\n",
               printable_text(store->arena, recording->settings.flight.script));
}

int load_main(struct arena *arena, int argc, char **argv)
{
    bool all = false;
    bool forces = false;
    const char *path = NULL;
    const char *new_name = NULL;
    const char *url = NULL;
    const struct option_row rows[] = {
        {'a', "all", NULL, "load all that are saved there, as without a name", .is_given = &all},
        {'f', "force", NULL, "destroy a recording of the same name first", .is_given = &forces},
        {'i', "input-path", "PATH", "a file or a folder, if not where save puts them by default",
         .text = &path},
        {0, "override-name", "NAME", "give the recording this name", .text = &new_name},
        {0, "override-url", "FOLDER", "write its trace here", .text = &url},
        {0},
    };
    const char *name =
        optional_word(parse_subcommand(arena, argc, argv, (struct usage){"[NAME]", 0, 1, rows, NULL}));
    if (all && name)
        cli_fail("give either a name or --all");
    struct store store = cli_open_store(arena);
    recording_list found = find_saved(&store, path, name);
    text_list names = store_names(&store);
    struct problem problem;
    if (new_name && found.count > 1)
        cli_fail("--override-name is for one recording, and there are %zu; name one", found.count);
    vector_each(recording, &found) {
        recording->name = new_name ? new_name : recording->name;
        cli_require(store_check_name(recording->name, &problem), &problem);
        if (!forces && text_list_has(&names, recording->name))
            cli_fail("there is a recording '%s' already; --force replaces it", recording->name);
        if (url)
            recording->output = parse_folder("--override-url", url);
        if (url && found.count > 1)
            recording->output = arena_printf(arena, "%s/%s", recording->output, recording->name);
    }
    vector_each(recording, &found)
        load(&store, recording);
    return EXIT_SUCCESS;
}
