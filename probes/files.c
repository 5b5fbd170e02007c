#include "probes/files.h"

#include "runtime/programs/programs.h"

struct file_search probes_search(const struct probes *probes)
{
    return (struct file_search){probes->arena, probes->kernel->host, probes->process, probes->command};
}

const char *probes_find_file(const struct probes *probes, const char *name, struct problem *problem)
{
    struct file_search search = probes_search(probes);
    const char *path = search_file_named(&search, name);
    if (!path)
        problem_describe(problem, "cannot find the program or library \"%s\"", name);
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

struct elf_file *probes_open_file(const struct probes *probes, const char *path, struct problem *problem)
{
    const char *way = host_file(probes->kernel->host, path, problem);
    struct elf_file *file = way ? elf_file_open(way, problem) : NULL;
    if (way && way != path && !file)
        problem_describe(problem, "%s on %s is not a program or library for %s, or is damaged", path,
                         probes->kernel->host->label, probes->kernel->arch->title);
    if (file)
        programs_supply(file, NULL);
    return file;
}
