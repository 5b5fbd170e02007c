#include "compiler/sysroot.h"

#include <elfutils/libdwelf.h>
#include <errno.h>
#include <string.h>

#include "debuginfo/elf_file.h"
#include "debuginfo/libraries.h"
#include "support/system/file.h"

/* The machine's own PATH is unknown. */
static const char *const PROGRAM_FOLDERS[] = {"/usr/local/sbin", "/usr/local/bin", "/usr/sbin",
                                              "/usr/bin",        "/sbin",          "/bin"};

struct sysroot {
    struct host host;
    struct arena *arena;
    struct library_root root;
};

/* A program that the folder lacks may have been compiled here for that machine. NULL if it is no such thing.
 */
static const char *find_here(const struct sysroot *sysroot, const char *path)
{
    struct elf_file *file = elf_file_open(path, &(struct problem){0});
    bool suits = file && file->arch == sysroot->host.arch;
    elf_file_close(file);
    return suits ? file_real_path(sysroot->arena, path) : NULL;
}

static const char *fetch(struct host *host, const char *path, struct problem *problem)
{
    const struct sysroot *sysroot = (struct sysroot *)host;
    const char *real = file_real_path_in(sysroot->arena, sysroot->root.folder, path);
    if (real)
        return arena_printf(sysroot->arena, "%s%s", sysroot->root.folder, real);
    problem_describe(problem, "cannot read %s in %s: %s", path, host->label, strerror(errno));
    return find_here(sysroot, path);
}

static struct elf_file *open_file(struct sysroot *sysroot, const char *path)
{
    struct problem ignored;
    const char *way = fetch(&sysroot->host, path, &ignored);
    return way ? elf_file_open(way, &ignored) : NULL;
}

static const char *find_program(const struct sysroot *sysroot, const char *name)
{
    struct arena *arena = sysroot->arena;
    const char *path = *name == '/' ? file_real_path_in(arena, sysroot->root.folder, name) : NULL;
    if (strchr(name, '/'))
        return path ? path : find_here(sysroot, name);
    for (size_t i = 0; i < COUNT_OF(PROGRAM_FOLDERS) && !path; i++)
        path = file_real_path_in(arena, sysroot->root.folder,
                                 arena_printf(arena, "%s/%s", PROGRAM_FOLDERS[i], name));
    return path;
}

static const char *find_file(const struct sysroot *sysroot, const char *name)
{
    const char *path = find_program(sysroot, name);
    return path || strchr(name, '/') ? path : library_by_name_in(sysroot->arena, &sysroot->root, name);
}

static text_list find_matches(struct sysroot *sysroot, const char *pattern)
{
    struct arena *arena = sysroot->arena;
    text_list paths = {0};
    text_list matches = file_glob_in(arena, sysroot->root.folder, pattern);
    vector_each(path, &matches) {
        struct elf_file *file = open_file(sysroot, *path);
        if (file && file->arch == sysroot->host.arch)
            text_list_add(arena, &paths, *path);
        elf_file_close(file);
    }
    /* As in search_matches() */
    const char *library = !paths.count && strstr(pattern, "/lib*/")
                              ? library_by_name_in(arena, &sysroot->root, file_base_name(pattern))
                              : NULL;
    if (library)
        vector_push(arena, &paths, library);
    return paths;
}

/* Where a debug package puts it. "" if there is none. */
static const char *find_debug_file(struct sysroot *sysroot, const char *path)
{
    struct elf_file *file = open_file(sysroot, path);
    const void *id;
    ssize_t size = file ? dwelf_elf_gnu_build_id(file->elf, &id) : 0;
    struct buffer name = {0};
    buffer_add_text(&name, "/usr/lib/debug/.build-id/");
    for (ssize_t i = 0; i < size; i++)
        buffer_printf(&name, i ? "%02x" : "%02x/", ((const uint8_t *)id)[i]);
    buffer_add_text(&name, ".debug");
    elf_file_close(file);
    const char *found =
        file_real_path_in(sysroot->arena, sysroot->root.folder, buffer_finish(&name, sysroot->arena));
    return found ? found : "";
}

static text_list find_debug_files(struct sysroot *sysroot, const char *path)
{
    struct arena *arena = sysroot->arena;
    text_list paths = {0};
    vector_push(arena, &paths, find_debug_file(sysroot, path));
    const char *owner = *paths.items[0] ? paths.items[0] : path;
    struct elf_file *file = open_file(sysroot, owner);
    Dwarf *dwarf = file ? dwarf_begin_elf(file->elf, DWARF_C_READ, NULL) : NULL;
    const char *shared;
    const void *id;
    if (dwarf && dwelf_dwarf_gnu_debugaltlink(dwarf, &shared, &id) > 0)
        vector_push(arena, &paths,
                    arena_printf(arena, "%.*s%s", *shared == '/' ? 0 : (int)(file_base_name(owner) - owner),
                                 owner, shared));
    dwarf_end(dwarf);
    elf_file_close(file);
    return paths;
}

static text_list ask(struct host *host, struct arena *arena, enum host_question question, const char *subject)
{
    struct sysroot *sysroot = (struct sysroot *)host;
    if (question == ASK_MATCHES)
        return find_matches(sysroot, subject);
    if (question == ASK_LIBRARIES)
        return libraries_of_program_in(arena, &sysroot->root, subject);
    if (question == ASK_DEBUG_FILES)
        return find_debug_files(sysroot, subject);
    const char *path = question == ASK_FILE      ? find_file(sysroot, subject)
                       : question == ASK_PROGRAM ? find_program(sysroot, subject)
                                                 : NULL;
    text_list answers = {0};
    if (path)
        vector_push(arena, &answers, path);
    return answers;
}

struct host *sysroot_host(struct arena *arena, const char *folder, const struct arch *arch)
{
    struct sysroot *sysroot = arena_new(arena, struct sysroot);
    *sysroot = (struct sysroot){.host = {.label = folder, .arch = arch, .ask = ask, .fetch = fetch},
                                .arena = arena,
                                .root = {folder, arch}};
    return &sysroot->host;
}
