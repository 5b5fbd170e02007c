#include "trace/folders.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/memory.h"

bool make_folders(const char *path)
{
    char *copy = arena_text(NULL, path, strlen(path));
    for (char *slash = copy; *slash && (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(copy, S_IRWXU);
        *slash = '/';
    }
    free(copy);
    struct stat status;
    return mkdir(path, S_IRWXU) == 0 ||
           (errno == EEXIST && stat(path, &status) == 0 && S_ISDIR(status.st_mode));
}

text_list folder_entries(struct arena *arena, const char *folder)
{
    text_list names = {0};
    DIR *stream = opendir(folder);
    for (const struct dirent *entry; stream && (entry = readdir(stream));)
        if (entry->d_name[0] != '.')
            vector_push(arena, &names, arena_printf(arena, "%s", entry->d_name));
    if (stream)
        closedir(stream);
    text_list_sort(&names);
    return names;
}

const char *folder_numbered(struct arena *arena, const char *stem, unsigned number)
{
    return number == 1 ? stem : arena_printf(arena, "%s-%u", stem, number);
}

const char *folder_unused(struct arena *arena, const char *stem)
{
    const char *unused = stem;
    for (unsigned number = 2; access(unused, F_OK) == 0; number++)
        unused = folder_numbered(arena, stem, number);
    return unused;
}

struct run_numbers folder_kernel_runs(const char *root)
{
    struct arena arena = {0};
    struct run_numbers runs = {0};
    text_list names = folder_entries(&arena, root);
    vector_each(name, &names) {
        if (fnmatch("kernel?(-[1-9]*([0-9]))", *name, FNM_EXTMATCH) != 0)
            continue;
        const char *dash = strchr(*name, '-');
        unsigned number = dash ? (unsigned)strtoul(dash + 1, NULL, 10) : 1;
        runs.first = runs.first && runs.first < number ? runs.first : number;
        runs.last = runs.last > number ? runs.last : number;
    }
    arena_free(&arena);
    return runs;
}
