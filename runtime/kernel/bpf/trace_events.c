#include "runtime/kernel/bpf/trace_events.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <unistd.h>

#include "support/system/file.h"

static int mount_privately(void)
{
    int setup = fsopen("tracefs", FSOPEN_CLOEXEC);
    int root = setup >= 0 && fsconfig(setup, FSCONFIG_CMD_CREATE, NULL, NULL, 0) == 0
                   ? fsmount(setup, FSMOUNT_CLOEXEC, 0)
                   : -1;
    file_close(&setup);
    return root;
}

static PRINTF_LIKE(2) bool command(const struct trace_events *events, const char *format, ...)
{
    char line[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    return file_write_descriptor(events->definitions, line, strlen(line));
}

static char *read_text(struct arena *arena, const struct trace_events *events, const char *path)
{
    return file_read_text(arena, arena_printf(arena, "/proc/self/fd/%d/%s", events->root, path));
}

/* A line starts with KIND:GROUP/EVENT, and our groups are the prefix and a pid. */
static void remove_abandoned(const struct trace_events *events, const char *file, const char *prefix)
{
    struct arena arena = {0};
    char *text = read_text(&arena, events, file);
    const char *previous = "";
    for (char *line; (line = strsep(&text, "\n")) && *line;) {
        char *name = strsep(&line, " ");
        name += strcspn(name, ":") + (strchr(name, ':') != NULL);
        if (strncmp(name, prefix, strlen(prefix)) != 0 || strcmp(name, previous) == 0)
            continue;
        pid_t owner = (pid_t)strtol(name + strlen(prefix), NULL, 10);
        if (owner == getpid() || (owner > 0 && kill(owner, 0) != 0 && errno == ESRCH))
            command(events, "-:%s\n", name);
        previous = name;
    }
    arena_free(&arena);
}

bool trace_events_open(struct trace_events *events, const char *kind)
{
    char file[sizeof "uprobe_events"];
    snprintf(file, sizeof file, "%s_events", kind);
    struct stat namespace = {0};
    char prefix[sizeof "tscript_0123456789abcdef_"];
    stat("/proc/self/ns/pid", &namespace);
    snprintf(prefix, sizeof prefix, "tscript_%" PRIx64 "_", namespace.st_ino);
    snprintf(events->group, sizeof events->group, "%s%d", prefix, getpid());
    events->root = mount_privately();
    events->definitions = events->root < 0 ? -1 : openat(events->root, file, O_WRONLY | O_APPEND | O_CLOEXEC);
    if (events->definitions < 0) {
        file_close(&events->root);
        return false;
    }
    remove_abandoned(events, file, prefix);
    return true;
}

bool trace_events_define(const struct trace_events *events, unsigned number, int file,
                         const struct hook *hook)
{
    return command(events, "p:%s/%s_%u /proc/self/fd/%d:0x%" PRIx64 "(0x%" PRIx64 ")\n", events->group,
                   events->group, number, file, hook->offset, hook->semaphore_offset);
}

bool trace_events_define_kprobe(const struct trace_events *events, unsigned number, const char *symbol,
                                uint64_t offset, bool is_return)
{
    /* The number is of the calls that can be asleep at once. */
    return !strpbrk(symbol, " \t\n#") &&
           command(events, "%s:%s/%s_%u %s+%" PRIu64 "\n", is_return ? "r256" : "p", events->group,
                   events->group, number, symbol, offset);
}

/* A line has an event's name, without its group, and the two numbers. */
void trace_events_count_kprobes(const struct trace_events *events, uint64_t *hits, uint64_t *misses)
{
    struct arena arena = {0};
    const char *name = arena_printf(&arena, " %s_", events->group);
    *hits = *misses = 0;
    for (char *at = read_text(&arena, events, "kprobe_profile"); at && (at = strstr(at, name));) {
        at += 1 + strcspn(at + 1, " ");
        *hits += strtoull(at, &at, 10);
        *misses += strtoull(at, &at, 10);
    }
    arena_free(&arena);
}

uint64_t trace_events_id(const struct trace_events *events, unsigned number)
{
    struct arena arena = {0};
    const char *text = read_text(
        &arena, events, arena_printf(&arena, "events/%s/%s_%u/id", events->group, events->group, number));
    uint64_t id = text ? strtoull(text, NULL, 10) : 0;
    arena_free(&arena);
    return id;
}

bool trace_events_remove(const struct trace_events *events, unsigned number)
{
    return command(events, "-:%s/%s_%u\n", events->group, events->group, number);
}
