#include "probes/user/files.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "support/system/file.h"
#include "support/system/portable.h"
#include "support/system/process.h"

text_list user_file_paths(const struct probes *probes, const char *name, struct problem *problem)
{
    struct file_search search = probes_search(probes);
    text_list paths = {0};
    const char *exact = probes_find_file(probes, name, problem);
    if (exact)
        vector_push(probes->arena, &paths, exact);
    return exact ? paths : search_matches(&search, name);
}

const char *user_file_target(struct probes *probes)
{
    if (!probes->target_files.count)
        probes->target_files = probes_target_files(probes);
    return probes->target_files.count ? probes->target_files.items[0] : NULL;
}

text_list user_file_with_libraries(struct probes *probes, const char *program)
{
    const char *target = user_file_target(probes);
    bool is_target = probes->host ? target && strcmp(target, program) == 0 : file_is_same(target, program);
    return is_target ? probes->target_files : probes_libraries(probes, program);
}

struct user_file *user_file_open(struct probes *probes, const char *path, struct problem *problem)
{
    struct user_file *file = map_get(&probes->files, path);
    if (file)
        return file;
    file = arena_new(probes->arena, struct user_file);
    file->elf = probes_open_file(probes, path, problem);
    file->debug = file->elf ? debug_file_open_on(probes->host, probes->arena, path, problem) : NULL;
    if (!file->debug) {
        elf_file_close(file->elf);
        return NULL;
    }
    map_put(probes->arena, &probes->files, path, file);
    return file;
}

static uint64_t slot_of(struct user_file *file, const char *name)
{
    if (!file->imports.count)
        file->imports = elf_file_imports(file->debug->arena, file->elf);
    vector_each(import, &file->imports)
        if (strcmp(import->name, name) == 0)
            return import->slot;
    return 0;
}

/* A library's own code finds a variable that can be replaced through a slot. If it has no such code, then
 * only the program uses the variable, and may have a copy of it. */
struct variable_home user_file_find_home(struct probes *probes, struct user_file *file, uint64_t address)
{
    const struct debug_symbol *first = debug_file_symbol_at(file->debug, address);
    const struct debug_symbol *end = file->debug->symbols.items + file->debug->symbols.count;
    struct variable_home home = {file, address, false};
    if (!first || !first->is_exported || first->is_function)
        return home;
    for (const struct debug_symbol *symbol = first; symbol < end && symbol->address == address; symbol++)
        if (slot_of(file, symbol->name))
            return (struct variable_home){file, slot_of(file, symbol->name), true};
    const char *target = elf_file_binds_to_itself(file->elf) ? NULL : user_file_target(probes);
    const struct user_file *program = target ? user_file_open(probes, target, &(struct problem){0}) : NULL;
    uint64_t copy = program && program != file ? elf_file_copy_of(program->elf, first->name) : 0;
    return copy ? (struct variable_home){program, copy, false} : home;
}

const char *user_file_advice(struct probes *probes, const struct user_file *file)
{
    return arena_printf(
        probes->arena, "%s has no debuginfo; build it with -g, install its debug package, or %s",
        file->debug->path,
        portable_program() ? "set TSCRIPT_DEBUG_PATH; a portable tscript cannot use DEBUGINFOD_URLS"
                           : "set DEBUGINFOD_URLS");
}

static int compile_headers(const char *compiler, const char *headers, struct buffer *complaints)
{
    struct buffer text = {0};
    for (const char *next = headers; (next = strchr(next, '<')); next++)
        buffer_printf(&text, "#include <%.*s>\n", (int)strcspn(next + 1, ">\n"), next + 1);
    buffer_add_text(&text, "int tscript_headers;\n");
    int source = memfd_create("headers", MFD_CLOEXEC);
    int object = memfd_create("types", MFD_CLOEXEC);
    struct arena arena = {0};
    const char *arguments[] = {compiler,
                               "-xc",
                               "-D_GNU_SOURCE",
                               "-g",
                               "-fno-eliminate-unused-debug-types",
                               "-c",
                               "-I.",
                               "-o",
                               arena_printf(&arena, "/proc/%d/fd/%d", getpid(), object),
                               "-",
                               NULL};
    if (!file_write_descriptor(source, text.bytes, text.length) || lseek(source, 0, SEEK_SET) != 0 ||
        process_run(arguments, source, true, complaints) != 0)
        file_close(&object);
    file_close(&source);
    arena_free(&arena);
    buffer_free(&text);
    return object;
}

struct ctype_source *user_header_types(struct probes *probes, const char *headers, struct problem *problem)
{
    struct ctype_source *known = map_get(&probes->type_sources, headers);
    if (known)
        return known;
    struct buffer complaints = {0};
    const char *compiler = arch_tool(probes->arena, probes->kernel->arch, "cc");
    int object = compile_headers(compiler, headers, &complaints);
    const char *text = buffer_finish(&complaints, probes->arena);
    if (object < 0) {
        text = strstr(text, "error: ") ? strstr(text, "error: ") + strlen("error: ") : text;
        problem_describe(problem, "cannot compile %s: %.*s", headers, *text ? (int)strcspn(text, "\n") : -1,
                         *text ? text : arena_printf(probes->arena, "that needs a C compiler, %s", compiler));
        return NULL;
    }
    /* An object file is relocated as a kernel's module is. */
    struct debug_file *file = debug_file_open(
        probes->arena, headers, arena_printf(probes->arena, "/proc/self/fd/%d", object), false, problem);
    file_close(&object);
    if (!file)
        return NULL;
    file->types.is_user = true;
    map_put(probes->arena, &probes->type_sources, headers, &file->types);
    return &file->types;
}
