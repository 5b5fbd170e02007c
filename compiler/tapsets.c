#include "compiler/tapsets.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "cli/common.h"
#include "support/system/embedded.h"

static bool add_folder(struct library *library, struct arena *arena, const char *folder)
{
    DIR *stream = opendir(folder);
    if (!stream)
        return false;
    text_list paths = {0};
    for (const struct dirent *entry; (entry = readdir(stream));)
        if (entry->d_name[0] != '.' && library_is_tapset_name(entry->d_name))
            vector_push(arena, &paths, arena_printf(arena, "%s/%s", folder, entry->d_name));
    closedir(stream);
    text_list_sort(&paths);
    vector_each(path, &paths) {
        struct bundle_bytes file = cli_read_input(arena, *path);
        library_add(library, source_new(arena, *path, file.bytes, file.size, SOURCE_TAPSET));
    }
    return true;
}

void tapsets_add(struct library *library, const struct options *options)
{
    struct arena *arena = options->arena;
    vector_each(folder, &options->include_folders)
        if (!add_folder(library, arena, *folder))
            cli_fail("cannot read the tapset folder '%s': %s", *folder, strerror(errno));

    const char *path = getenv("TSCRIPT_TAPSET_PATH");
    char *folders = path ? arena_text(arena, path, strlen(path)) : NULL;
    for (const char *folder; (folder = strsep(&folders, ":"));)
        add_folder(library, arena, folder);

    for (const struct embedded_file *file = embedded_files; file->name; file++)
        if (library_is_tapset_name(file->name))
            library_add(library, source_new(arena, arena_printf(arena, "tapsets/%s", file->name), file->bytes,
                                            file->size, SOURCE_BUILTIN));
}
