#include "arch/arch.h"

#include <string.h>

#define DECLARE(name) extern const struct arch arch_##name;
EACH_ARCH(DECLARE)

#define LIST(name) &arch_##name,
const struct arch *const ARCHES[] = {EACH_ARCH(LIST) NULL};

const struct arch *arch_native(void)
{
#if defined(__x86_64__)
    return &arch_x86_64;
#elif defined(__aarch64__)
    return &arch_arm64;
#else
#error "tscript has no Description of this machine"
#endif
}

const struct arch *arch_by_name(const char *name)
{
    const struct arch *const *arch = ARCHES;
    while (*arch && strcmp((*arch)->name, name) != 0 && strcmp((*arch)->uname, name) != 0)
        arch++;
    return *arch;
}

const struct arch *arch_by_elf_machine(unsigned machine)
{
    const struct arch *const *arch = ARCHES;
    while (*arch && (*arch)->elf.machine != machine)
        arch++;
    return *arch;
}

const char *arch_titles(struct arena *arena)
{
    text_list titles = {0};
    for (const struct arch *const *arch = ARCHES; *arch; arch++)
        vector_push(arena, &titles, (*arch)->title);
    return text_list_join(arena, &titles, " or ");
}

const char *arch_tool(struct arena *arena, const struct arch *arch, const char *name)
{
    if (arch == arch_native())
        return name;
    return arena_printf(arena, "%s-linux-gnu-%s", arch->uname, strcmp(name, "cc") == 0 ? "gcc" : name);
}
