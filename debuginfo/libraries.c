#include "debuginfo/libraries.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "debuginfo/elf_file.h"
#include "support/system/file.h"

/* A file that the loader has, and the one that it has it for. */
struct loaded {
    struct elf_file *file;
    const struct loaded *user; /* NULL for the program */
};

struct loader {
    struct arena *arena;
    const char *root;
    const struct arch *arch;
    VECTOR(struct loaded *) files;
    text_list names; /* that have been answered */
    struct buffer cache;
};

static const char *in_root(const struct loader *loader, const char *path)
{
    return arena_printf(loader->arena, "%s%s", loader->root, path);
}

static const char *variable(const struct loader *loader, const char *name)
{
    return *loader->root ? NULL : getenv(name);
}

static const char *with_origin(struct arena *arena, const char *folder, const char *owner)
{
    static const char *const ORIGINS[] = {"$ORIGIN", "${ORIGIN}"};
    for (size_t i = 0; i < COUNT_OF(ORIGINS); i++)
        if (strncmp(folder, ORIGINS[i], strlen(ORIGINS[i])) == 0)
            return arena_printf(arena, "%.*s%s", (int)(file_base_name(owner) - owner), owner,
                                folder + strlen(ORIGINS[i]));
    return *folder ? folder : ".";
}

/* The loader passes over a file for another machine. */
static struct elf_file *open_library(const struct loader *loader, const char *path)
{
    const char *real = file_real_path_in(loader->arena, loader->root, path);
    struct elf_file *file = real ? elf_file_open(in_root(loader, real), &(struct problem){0}) : NULL;
    if (file)
        file->path = real;
    if (!file || !loader->arch || file->arch == loader->arch)
        return file;
    elf_file_close(file);
    return NULL;
}

/* `folders` is separated by colons, and may be NULL. `owner` is the file that $ORIGIN refers to. */
static struct elf_file *search(const struct loader *loader, const char *folders, const struct loaded *owner,
                               const char *name)
{
    struct arena *arena = loader->arena;
    struct elf_file *file = NULL;
    char *rest = folders && *folders ? arena_printf(arena, "%s", folders) : NULL;
    for (const char *folder; !file && (folder = strsep(&rest, ":"));)
        file = open_library(
            loader, arena_printf(arena, "%s/%s", with_origin(arena, folder, owner->file->path), name));
    return file;
}

/* ldconfig's cache ends in the libraries' paths, each of which ends in the name that it answers to. */
static const char *next_in_cache(struct loader *loader, const char *after, const char *pattern)
{
    struct buffer *cache = &loader->cache;
    if (!cache->length &&
        (!file_read(in_root(loader, "/etc/ld.so.cache"), SIZE_MAX, cache) || !cache->length))
        return NULL;
    const char *end = cache->bytes + cache->length;
    for (const char *text = after ? after + strlen(after) + 1 : cache->bytes, *nul;
         text < end && (nul = memchr(text, 0, (size_t)(end - text))); text = nul + 1)
        if (*text == '/' && !strstr(text, "/glibc-hwcaps/") && fnmatch(pattern, file_base_name(text), 0) == 0)
            return text;
    return NULL;
}

static const char *first_text(struct elf_file *file, int64_t tag)
{
    text_list texts = elf_file_dynamic_texts(file, tag);
    return texts.count ? texts.items[0] : NULL;
}

/* In the order of ld.so(8). The cache is asked only for what the usual folders lack, as its order is not
 * read. */
static struct elf_file *find_needed(struct loader *loader, const struct loaded *user, const char *name)
{
    if (strchr(name, '/'))
        return open_library(loader, with_origin(loader->arena, name, user->file->path));
    const char *own = first_text(user->file, DT_RUNPATH);
    struct elf_file *file = NULL;
    for (const struct loaded *owner = user; owner && !own && !file; owner = owner->user)
        file = first_text(owner->file, DT_RUNPATH)
                   ? NULL
                   : search(loader, first_text(owner->file, DT_RPATH), owner, name);
    file = file ? file : search(loader, variable(loader, "LD_LIBRARY_PATH"), loader->files.items[0], name);
    file = file ? file : search(loader, own, user, name);
    file = file ? file : search(loader, loader->arch->elf.library_folders, user, name);
    for (const char *path = NULL; !file && (path = next_in_cache(loader, path, name));)
        file = open_library(loader, path);
    return file;
}

static void add_file(struct loader *loader, struct elf_file *file, const struct loaded *user)
{
    vector_each(known, &loader->files) {
        if (file && strcmp((*known)->file->path, file->path) == 0) {
            elf_file_close(file);
            return;
        }
    }
    if (!file)
        return;
    const char *name = first_text(file, DT_SONAME);
    if (name)
        text_list_add(loader->arena, &loader->names, name);
    vector_push(loader->arena, &loader->files,
                arena_copy(loader->arena, &(struct loaded){file, user}, sizeof(struct loaded)));
}

static void add_needed(struct loader *loader, const struct loaded *user, const char *name)
{
    if (!*name || text_list_has(&loader->names, name))
        return;
    vector_push(loader->arena, &loader->names, name);
    add_file(loader, find_needed(loader, user, name), user);
}

static void add_preloaded(struct loader *loader, const char *list)
{
    char *rest = list ? arena_printf(loader->arena, "%s", list) : NULL;
    for (const char *name; (name = strsep(&rest, ": \t\n"));)
        add_needed(loader, loader->files.items[0], name);
}

text_list libraries_of_program_in(struct arena *arena, const struct library_root *root, const char *program)
{
    struct loader loader = {.arena = arena, .root = root->folder};
    text_list paths = {0};
    struct loader first = {.arena = arena,
                           .root = file_real_path_in(arena, root->folder, program) ? root->folder : ""};
    add_file(&loader, open_library(&first, program), NULL);
    if (!loader.files.count && file_real_path_in(arena, first.root, program))
        vector_push(arena, &paths, file_real_path_in(arena, first.root, program));
    if (loader.files.count && elf_file_segment(loader.files.items[0]->file, PT_INTERP)) {
        loader.arch = loader.files.items[0]->file->arch;
        add_preloaded(&loader, variable(&loader, "LD_PRELOAD"));
        add_preloaded(&loader, file_read_text(arena, in_root(&loader, "/etc/ld.so.preload")));
    }
    for (size_t i = 0; i < loader.files.count; i++) {
        const struct loaded *user = loader.files.items[i];
        text_list needed = elf_file_dynamic_texts(user->file, DT_NEEDED);
        loader.arch = user->file->arch;
        vector_push(arena, &paths, arena_printf(arena, "%s", user->file->path));
        vector_each(name, &needed)
            add_needed(&loader, user, *name);
    }
    vector_each(loaded, &loader.files)
        elf_file_close((*loaded)->file);
    buffer_free(&loader.cache);
    return paths;
}

text_list libraries_of_program(struct arena *arena, const char *program)
{
    return libraries_of_program_in(arena, &(struct library_root){"", arch_native()}, program);
}

static const char *find_installed(struct arena *arena, const struct library_root *root, const char *pattern)
{
    text_list found = {0};
    char *rest = arena_printf(arena, "%s", root->arch->elf.library_folders);
    for (const char *folder; !found.count && (folder = strsep(&rest, ":"));)
        found = file_glob_in(arena, root->folder, arena_printf(arena, "%s/%s", folder, pattern));
    if (found.count)
        return found.items[0];
    struct loader loader = {.arena = arena, .root = root->folder};
    const char *cached = next_in_cache(&loader, NULL, pattern);
    const char *path = cached ? file_real_path_in(arena, root->folder, cached) : NULL;
    buffer_free(&loader.cache);
    return path;
}

const char *library_by_name_in(struct arena *arena, const struct library_root *root, const char *name)
{
    /* The name without a version may be a script for the linker. */
    int stem = (int)(strlen(name) - (fnmatch("*.so[*]", name, 0) == 0 ? strlen(".so*") : 0));
    const char *path = find_installed(arena, root, arena_printf(arena, "%.*s.so.*", stem, name));
    return path || !strstr(name, ".so") ? path : find_installed(arena, root, name);
}

const char *library_by_name(struct arena *arena, const char *name)
{
    return library_by_name_in(arena, &(struct library_root){"", arch_native()}, name);
}
