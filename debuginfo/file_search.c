#include "debuginfo/file_search.h"

#include <fcntl.h>
#include <glob.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "debuginfo/elf_file.h"
#include "debuginfo/libraries.h"
#include "debuginfo/link_order.h"
#include "support/system/file.h"
#include "support/system/mappings.h"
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

/* NULL if none of the files has the name. */
static const char *find_among(const text_list *files, const char *name)
{
    vector_each(file, files)
        if (file_has_library_name(*file, name))
            return *file;
    return NULL;
}

static const char *find_here(const struct file_search *search, const char *name)
{
    struct arena *arena = search->arena;
    if (strchr(name, '/')) {
        /* Resolving /proc/PID/root or /proc/PID/exe can lead to another file, or to none. */
        const char *path = file_real_path(arena, name);
        return *name == '/' && !file_is_same(path, name) && access(name, F_OK) == 0 ? name : path;
    }
    const char *program = file_find_program(arena, name);
    const char *path = file_real_path(arena, program ? program : name);
    text_list own = search->command && !path ? libraries_of_program(arena, search->command) : (text_list){0};
    path = path ? path : find_among(&own, name);
    return path ? path : library_by_name(arena, name);
}

/* The file that the process has mapped from a path, where another may have taken its place since. */
static const char *find_replaced(const struct file_search *search, const char *path)
{
    text_list own = search_process_files(search);
    const char *root = arena_printf(search->arena, "/proc/%d/root/", process_live_thread(search->process));
    path += strncmp(path, root, strlen(root)) == 0 ? strlen(root) - 1 : 0;
    vector_each(file, &own)
        if (strncmp(*file, "/proc/", strlen("/proc/")) == 0 &&
            strcmp(file_former_path(search->arena, *file), path) == 0)
            return *file;
    return NULL;
}

const char *search_file_named(const struct file_search *search, const char *name)
{
    if (search->host)
        return host_ask_one(search->host, search->arena, ASK_FILE, name);
    if (!search->process)
        return find_here(search, name);
    text_list own = strchr(name, '/') ? (text_list){0} : search_process_files(search);
    const char *path =
        *name == '/' ? find_in_view(search->arena, search->process, name) : find_among(&own, name);
    path = path ? path : find_here(search, name);
    const char *replaced = strchr(name, '/') ? find_replaced(search, path ? path : name) : NULL;
    return replaced ? replaced : path;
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

static const char *find_mapped(struct arena *arena, pid_t pid, const struct mapping *mapping)
{
    const char *path = find_in_view(arena, pid, mapping->path);
    const char *way = path ? NULL : mapping_way_to_file(arena, process_live_thread(pid), mapping);
    return path ? path : way;
}

/* The files that have code at an address of `order` come first. A loader maps downwards, so that order stands
 * in for a list that cannot be read. */
static void add_in_order(const struct file_search *search, const mapping_list *mappings, address_list order,
                         text_list *files)
{
    for (size_t i = mappings->count; i-- > 0;)
        if (mappings->items[i].is_executable)
            vector_push(search->arena, &order, mappings->items[i].start);
    bool *is_added = arena_array(search->arena, bool, mappings->count);
    vector_each(address, &order) {
        size_t at = 0;
        while (at < mappings->count && mappings->items[at].end <= *address)
            at++;
        /* A file's code lies before its data. */
        while (at && at < mappings->count && !mappings->items[at].is_executable &&
               mappings->items[at - 1].inode == mappings->items[at].inode)
            at--;
        if (at == mappings->count || is_added[at] || !mappings->items[at].inode ||
            !mappings->items[at].is_executable)
            continue;
        is_added[at] = true;
        const char *path = find_mapped(search->arena, search->process, &mappings->items[at]);
        if (path && !file_is_same(path, files->items[0]))
            text_list_add(search->arena, files, path);
    }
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
    mapping_list mappings = mappings_read(arena, live);
    add_in_order(search, &mappings, link_order_read(arena, live), &files);
    return files;
}
