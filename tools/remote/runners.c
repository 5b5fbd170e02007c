#include "tools/remote/runners.h"

#include <elf.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "remote/stamp.h"
#include "support/system/embedded.h"
#include "support/system/file.h"
#include "support/system/portable.h"

enum {
    MAX_RUNNER_BYTES = 256 << 20
};

/* If there is none, the place for it. */
static const char *path_of(struct arena *arena, const struct arch *arch)
{
    const char *program = portable_program() ? portable_program() : file_read_link(arena, "/proc/self/exe");
    int length = program ? (int)(file_base_name(program) - program) : 0;
    const char *folder = arena_printf(arena, "%.*s", length, program ? program : "");
    const char *beside = arena_printf(arena, "%srunner-%s", folder, arch->name);
    const char *installed = arena_printf(arena, "%s../lib/tscript/runner-%s", folder, arch->name);
    return !program ? NULL : access(beside, F_OK) != 0 && access(installed, F_OK) == 0 ? installed : beside;
}

/* The frames have no version, so both ends must come from the same sources. */
static bool is_of_this_build(const struct buffer *runner, const struct arch *arch)
{
    return runner->length >= sizeof(Elf64_Ehdr) &&
           ((const Elf64_Ehdr *)runner->bytes)->e_machine == arch->elf.machine &&
           memmem(runner->bytes, runner->length, RUNNER_STAMP, sizeof RUNNER_STAMP);
}

bool runner_read(struct arena *arena, const struct arch *arch, const char *label, struct buffer *runner,
                 struct problem *problem)
{
    if (arch == arch_native()) {
        const struct embedded_file *own = embedded_find("tscript-run");
        buffer_append(runner, own->bytes, own->size);
        return true;
    }
    const char *path = path_of(arena, arch);
    if (!path)
        return problem_set(problem, "cannot look for the runner for %s without /proc; mount it", arch->title);
    bool is_read = file_read(path, MAX_RUNNER_BYTES, runner);
    if (!is_read && errno != ENOENT)
        return problem_set(problem, "cannot read %s: %s", path, strerror(errno));
    if (is_read && is_of_this_build(runner, arch))
        return true;
    return problem_set(problem,
                       "%s is %s, and %s; run 'make runner ARCH=%s' in tscript's sources, and then 'make "
                       "install' if this tscript "
                       "was installed. The packages of 'make deb' and 'make dist' have every runner",
                       label, arch->title,
                       is_read ? arena_printf(arena, "the runner %s is from another build", path)
                               : "this tscript has no runner for that",
                       arch->name);
}
