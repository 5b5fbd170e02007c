#include "debuginfo/file_search.h"

#include <fcntl.h>
#include <glob.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "debuginfo/elf_file.h"
#include "debuginfo/libraries.h"
#include "support/system/file.h"
#include "support/system/process.h"

/* The file that a process knows by this absolute path: by that same path if it is ours too. NULL if there is
 * none. Links are followed within the process's root. */
static const char *find_in_view(struct arena *arena, pid_t pid, const char *path)
{
    const char *root_path = arena_printf(arena, "/proc/%d/root", process_live_thread(pid));
    int root = open(root_path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    struct open_how how = {.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT};
    int file = root < 0 ? -1 : (int)syscall(SYS_openat2, root, path, &how, sizeof how);
    const char *opened = arena_printf(arena, "/proc/self/fd/%d", file);
    const char *target = file < 0 ? NULL : file_read_link(arena, opened);
    const char *found = NULL;
    if (target) {
        const char *ways[] = {target, arena_printf(arena, "%s%s", root_path, target),
                              arena_printf(arena, "%s%s", root_path, path)};
        for (size_t i = 0; i < COUNT_OF(ways) && !found; i++)
            found = file_is_same(ways[i], opened) ? ways[i] : NULL;
    }
    file_close(&file);
    file_close(&root);
    return found;
}

static const char *find_here(struct arena *arena, const char *name)
{
    if (strchr(name, '/')) {
        /* Resolving /proc/PID/root or /proc/PID/exe can lead to another file, or to none. */
        const char *path = file_real_path(arena, name);
        return *name == '/' && !file_is_same(path, name) && access(name, F_OK) == 0 ? name : path;
    }
    const char *program = file_find_program(arena, name);
    const char *path = file_real_path(arena, program ? program : name);
    return path ? path : library_by_name(arena, name);
}

const char *search_file_named(const struct file_search *search, const char *name)
{
    if (search->host)
        return host_ask_one(search->host, search->arena, ASK_FILE, name);
    const char *path =
        search->process && *name == '/' ? find_in_view(search->arena, search->process, name) : NULL;
    text_list own = search->process && !strchr(name, '/') ? search_process_files(search) : (text_list){0};
    vector_each(file, &own)
        if (!path && file_has_library_name(*file, name))
            path = *file;
    return path ? path : find_here(search->arena, name);
}

const char *search_program_named(const struct file_search *search, const char *name)
{
    if (search->host)
        return host_ask_one(search->host, search->arena, ASK_PROGRAM, name);
    const char *program = file_find_program(search->arena, name);
    return program ? file_real_path(search->arena, program) : NULL;
}

text_list search_matches(const struct file_search *search, const char *pattern)
{
    struct arena *arena = search->arena;
    if (search->host)
        return search->host->ask(search->host, arena, ASK_MATCHES, pattern);
    text_list paths = {0};
    glob_t matches = {0};
    glob(pattern, 0, NULL, &matches);
    for (size_t i = 0; i < matches.gl_pathc; i++) {
        struct problem ignored;
        struct elf_file *file = elf_file_open(matches.gl_pathv[i], &ignored);
        const char *path = file ? file_real_path(arena, file->path) : NULL;
        if (path)
            text_list_add(arena, &paths, path);
        elf_file_close(file);
    }
    globfree(&matches);
    /* Scripts name the library folders by a glob that misses Debian's, which are one level deeper. */
    const char *library =
        !paths.count && strstr(pattern, "/lib*/") ? library_by_name(arena, file_base_name(pattern)) : NULL;
    if (library)
        vector_push(arena, &paths, library);
    return paths;
}

text_list search_libraries(const struct file_search *search, const char *program)
{
    return search->host ? search->host->ask(search->host, search->arena, ASK_LIBRARIES, program)
                        : libraries_of_program(search->arena, program);
}

text_list search_process_files(const struct file_search *search)
{
    struct arena *arena = search->arena;
    if (search->host)
        return search->host->ask(search->host, arena, ASK_PROCESS_FILES, "");
    text_list files = {0};
    pid_t live = process_live_thread(search->process);
    const char *link = arena_printf(arena, "/proc/%d/exe", live);
    const char *program = file_read_link(arena, link);
    program = program ? find_in_view(arena, search->process, program) : NULL;
    vector_push(arena, &files, file_is_same(program, link) ? program : link);
    char *maps = file_read_text(arena, arena_printf(arena, "/proc/%d/maps", live));
    for (char *line; (line = strsep(&maps, "\n"));) {
        const char *path = strstr(line, " r-xp ") ? strchr(line, '/') : NULL;
        path = path ? find_in_view(arena, search->process, path) : NULL;
        if (path)
            text_list_add(arena, &files, path);
    }
    return files;
}
