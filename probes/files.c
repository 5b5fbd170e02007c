#include "probes/files.h"

#include "runtime/programs/programs.h"

struct file_search probes_search(const struct probes *probes)
{
    return (struct file_search){probes->arena, probes->host, probes->process, probes->command};
}

const char *probes_find_file(const struct probes *probes, const char *name, struct problem *problem)
{
    struct file_search search = probes_search(probes);
    const char *path = search_file_named(&search, name);
    if (!path)
        problem_describe(problem, "cannot find the program or library \"%s\"%s", name,
                         probes->host == probes->kernel->host ? "" : " in the folder of --sysroot");
    return path;
}

const char *probes_find_program(const struct probes *probes, const char *name)
{
    struct file_search search = probes_search(probes);
    return search_program_named(&search, name);
}

text_list probes_libraries(const struct probes *probes, const char *program)
{
    struct file_search search = probes_search(probes);
    return search_libraries(&search, program);
}

text_list probes_target_files(const struct probes *probes)
{
    struct file_search search = probes_search(probes);
    if (probes->process)
        return search_process_files(&search);
    return probes->command ? search_libraries(&search, probes->command) : (text_list){0};
}

/* A file shows which machine it is for, so a listing can read any. */
static bool check_machine(const struct probes *probes, const struct elf_file *file, const char *path,
                          struct problem *problem)
{
    const struct arch *wanted = probes->kernel->arch;
    if (file->arch == wanted || probes->is_listing)
        return true;
    const char *remedy =
        probes->host ? ""
        : wanted == arch_native()
            ? arena_printf(probes->arena, "; use --remote, or make a bundle with -a %s -p4", file->arch->name)
            : "; give --sysroot a folder with that machine's files";
    return problem_set(problem, "%s is for %s, and the script is being compiled for %s%s", path,
                       file->arch->title, wanted->title, remedy);
}

struct elf_file *probes_open_file(const struct probes *probes, const char *path, struct problem *problem)
{
    const char *way = host_file(probes->host, path, problem);
    struct elf_file *file = way ? elf_file_open(way, problem) : NULL;
    if (way && way != path && !file)
        problem_describe(problem, "%s %s %s is not a 64-bit program or library for %s, or is damaged", path,
                         probes->kernel->host ? "on" : "in", probes->host->label,
                         probes->kernel->arch->title);
    if (file && !check_machine(probes, file, path, problem)) {
        elf_file_close(file);
        return NULL;
    }
    if (file)
        programs_supply(file, NULL);
    return file;
}
