#include "debuginfo/libraries.h"

#include <glob.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "debuginfo/elf_file.h"
#include "support/system/file.h"

static const char *first_match(struct arena *arena, const char *pattern)
{
    glob_t found;
    const char *path = glob(pattern, 0, NULL, &found) == 0 ? file_real_path(arena, found.gl_pathv[0]) : NULL;
    globfree(&found);
    return path;
}

/* `folders` is separated by colons, and `owner` is the file that $ORIGIN refers to. */
static const char *search(struct arena *arena, const char *folders, const char *owner, const char *pattern)
{
    static const char *const ORIGINS[] = {"$ORIGIN", "${ORIGIN}"};
    const char *path = NULL;
    for (const char *next = folders; next && *next && !path; next += *next == ':') {
        const char *folder = arena_text(arena, next, strcspn(next, ":"));
        next += strlen(folder);
        for (size_t i = 0; i < COUNT_OF(ORIGINS); i++)
            if (strncmp(folder, ORIGINS[i], strlen(ORIGINS[i])) == 0)
                folder = arena_printf(arena, "%.*s%s", (int)(file_base_name(owner) - owner), owner,
                                      folder + strlen(ORIGINS[i]));
        path = first_match(arena, arena_printf(arena, "%s/%s", folder, pattern));
    }
    return path;
}

static const char *find_needed(struct arena *arena, struct elf_file *owner, const char *name)
{
    if (strchr(name, '/'))
        return file_real_path(arena, name);
    text_list before = elf_file_dynamic_texts(owner, DT_RPATH);
    text_list after = elf_file_dynamic_texts(owner, DT_RUNPATH);
    const char *folders[] = {before.count ? before.items[0] : NULL, getenv("LD_LIBRARY_PATH"),
                             after.count ? after.items[0] : NULL, owner->arch->elf.library_folders};
    const char *path = NULL;
    for (size_t i = 0; i < COUNT_OF(folders) && !path; i++)
        path = search(arena, folders[i], owner->path, name);
    return path;
}

text_list libraries_of_program(struct arena *arena, const char *program)
{
    text_list paths = {0};
    const char *start = file_real_path(arena, program);
    if (start)
        vector_push(arena, &paths, start);
    for (size_t i = 0; i < paths.count; i++) {
        struct problem ignored;
        struct elf_file *file = elf_file_open(paths.items[i], &ignored);
        text_list needed = file ? elf_file_dynamic_texts(file, DT_NEEDED) : (text_list){0};
        vector_each(name, &needed) {
            const char *path = find_needed(arena, file, *name);
            if (path)
                text_list_add(arena, &paths, path);
        }
        elf_file_close(file);
    }
    return paths;
}

const char *library_by_name(struct arena *arena, const char *name)
{
    const char *folders = arch_native()->elf.library_folders;
    const char *path = search(arena, folders, "", arena_printf(arena, "%s.so.*", name));
    return path || !strstr(name, ".so") ? path : search(arena, folders, "", name);
}
