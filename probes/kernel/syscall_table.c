#include "probes/kernel/syscall_table.h"

#include <fnmatch.h>
#include <string.h>

/* Portable scripts name these, which none of our machines has. */
static const struct syscall OF_OTHERS[] = {
    {-1, "send", "dbzG", "s buf len flags"},
    {-1, "recv", "dBzG", "s buf len flags"},
    {-1, "waitpid", "dpw", "pid status options"},
    {-1, "nice", "d", "inc"},
    {-1, "signal", "Sp", "sig handler"},
    {-1, "sigaction", "Spp", "sig act oact"},
    {-1, "sigprocmask", "Hpp", "how set oldset"},
    {-1, "llseek", "dzzpW", "fd offset_high offset_low result whence"},
    {-1, "compat_execve", "sve", "filename argv envp"},
    {-1, "compat_nanosleep", "tp", "req rem"},
    {0},
};

static const struct {
    const char *name, *also;
} SYSTEMTAP_NAMES[] = {
    {"mmap", "mmap2"},         {"pread64", "pread"},
    {"pwrite64", "pwrite"},    {"_sysctl", "sysctl"},
    {"umount2", "umount"},     {"getdents64", "getdents"},
    {"newfstatat", "fstatat"}, {"signalfd4", "signalfd"},
    {"eventfd2", "eventfd"},   {"epoll_create1", "epoll_create"},
    {"pipe2", "pipe"},         {"inotify_init1", "inotify_init"},
};

static const struct syscall *find(const struct syscall *call, const char *name)
{
    while (call->name && strcmp(call->name, name) != 0)
        call++;
    return call->name ? call : NULL;
}

const struct syscall *syscall_by_name(const struct arch *arch, const char *name)
{
    return find(arch->syscalls, name);
}

const struct syscall *syscall_of_others(struct arena *arena, const struct arch *arch, const char *name)
{
    if (syscall_by_name(arch, name))
        return NULL;
    for (const struct arch *const *other = ARCHES; *other; other++) {
        const struct syscall *call = syscall_by_name(*other, name);
        if (call)
            return arena_copy(arena, &(struct syscall){-1, call->name, call->kinds, call->names},
                              sizeof *call);
    }
    return find(OF_OTHERS, name);
}

bool syscall_matches(const struct syscall *call, const char *glob)
{
    for (size_t i = 0; i < COUNT_OF(SYSTEMTAP_NAMES); i++)
        if (strcmp(SYSTEMTAP_NAMES[i].name, call->name) == 0 &&
            fnmatch(glob, SYSTEMTAP_NAMES[i].also, 0) == 0)
            return true;
    return fnmatch(glob, call->name, 0) == 0;
}

size_t syscall_arguments(struct arena *arena, const struct syscall *call,
                         struct syscall_argument arguments[FUNCTION_ARGUMENTS])
{
    char *rest = arena_text(arena, call->names, strlen(call->names));
    size_t count = 0;
    for (; call->kinds[count]; count++) {
        char *names = strsep(&rest, " ");
        arguments[count] = (struct syscall_argument){.kind = (enum argument_kind)call->kinds[count],
                                                     .name = strsep(&names, "=")};
        while (names)
            vector_push(arena, &arguments[count].documented, strsep(&names, ","));
    }
    return count;
}
