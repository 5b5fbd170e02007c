#include "compiler/tapsets.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "compiler/constants.h"
#include "support/system/embedded.h"
#include "support/system/file.h"

enum {
    MAX_TAPSET_BYTES = 256 << 20
};

static bool add_file(struct library *library, struct arena *arena, const char *path, struct problem *problem)
{
    struct buffer content = {0};
    bool ok = file_read(path, MAX_TAPSET_BYTES, &content) ||
              problem_set(problem, "cannot read '%s': %s", path, strerror(errno));
    size_t size = content.length;
    const char *text = buffer_finish(&content, arena);
    if (ok)
        library_add(library, source_new(arena, path, text, size, SOURCE_TAPSET));
    return ok;
}

static bool add_folder(struct library *library, struct arena *arena, const char *folder, bool may_be_missing,
                       struct problem *problem)
{
    DIR *stream = opendir(folder);
    if (!stream)
        return may_be_missing ||
               problem_set(problem, "cannot read the tapset folder '%s': %s", folder, strerror(errno));
    text_list paths = {0};
    for (const struct dirent *entry; (entry = readdir(stream));)
        if (entry->d_name[0] != '.' && library_is_tapset_name(entry->d_name))
            vector_push(arena, &paths, arena_printf(arena, "%s/%s", folder, entry->d_name));
    closedir(stream);
    text_list_sort(&paths);
    vector_each(path, &paths)
        if (!add_file(library, arena, *path, problem))
            return false;
    return true;
}

/* Only a machine's files are embedded with their paths. */
static void add_builtin(struct library *library, struct arena *arena, const struct arch *arch)
{
    const char *own = arena_printf(arena, "arch/%s/", arch->name);
    library_add(library, constants_source(arena, arch));
    for (const struct embedded_file *file = embedded_files; file->name; file++) {
        bool has_path = strchr(file->name, '/');
        if (!library_is_tapset_name(file->name) || (has_path && strncmp(file->name, own, strlen(own)) != 0))
            continue;
        const char *name = has_path ? file->name : arena_printf(arena, "tapsets/%s", file->name);
        library_add(library, source_new(arena, name, file->bytes, file->size, SOURCE_BUILTIN));
    }
}

bool tapsets_add(struct library *library, struct arena *arena, const struct arch *arch,
                 const text_list *include_folders, const struct selection *selection, struct problem *problem)
{
    vector_each(folder, include_folders)
        if (!add_folder(library, arena, *folder, false, problem))
            return false;

    const char *path = getenv("TSCRIPT_TAPSET_PATH");
    char *folders = path ? arena_text(arena, path, strlen(path)) : NULL;
    for (const char *folder; (folder = strsep(&folders, ":"));)
        if (!add_folder(library, arena, folder, true, problem))
            return false;
    add_builtin(library, arena, arch);
    selection_add_to_library(library, arena, selection);
    return true;
}
