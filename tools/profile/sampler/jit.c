#include "tools/profile/sampler/jit.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "runtime/tracee.h"
#include "support/report.h"
#include "support/system/clock.h"
#include "support/system/file.h"
#include "tools/profile/sampler/jvm.h"

#define LOOK_PERIOD (100 * MILLISECOND)
#define JVM_MAP_LIFE (10 * SECOND)
#define LARGEST_MAP (UINT64_C(1) << 30)

enum {
    JVM_TIME_SHARE = 100 /* a JVM spends at most one part in so many on its map */
};

static const struct runtime {
    const char *file, *advice;
} RUNTIMES[] = {
    {"libjvm.so", "a JVM did not write its map of generated code; that takes Java 17, its own user or root, "
                  "and none of -XX:+DisableAttachMechanism, -XX:-UsePerfData and -XX:+PerfDisableSharedMem"},
    {"@(node|libnode.so*)", "Node names its generated code only with --perf-basic-prof"},
    {"@(ruby*|libruby*.so*)", "Ruby names YJIT's code only with --yjit-perf, from 3.3 on"},
};

struct entry {
    uint64_t start, size;
    size_t text; /* its place in the file, which also tells which is the later */
    const struct place *place;
};

struct process {
    pid_t pid, own_pid;
    uid_t owner;
    int64_t birth;                 /* by the wall clock */
    const struct runtime *runtime; /* or NULL */
    bool has_ended, has_failed;
    bool generates_code; /* it has code that is in no file */
    int64_t read_at, next_look;
    struct buffer text;
    size_t parsed;
    VECTOR(struct entry) entries; /* by address */
    uint64_t largest;
};

static bool is_jvm(const struct process *process)
{
    return process->runtime == RUNTIMES;
}

/* What a process that has ended was is unknown, but it has run during the profile. */
static void describe(struct process *process, const struct profile *profile)
{
    struct arena arena = {0};
    pid_t pid = process->pid;
    mapping_list mappings = mappings_read(&arena, process_live_thread(pid));
    vector_each(mapping, &mappings) {
        process->generates_code |=
            mapping->is_executable && !mapping->inode && (!*mapping->path || strstr(mapping->path, "[anon:"));
        for (size_t i = 0; i < COUNT_OF(RUNTIMES); i++)
            if (!is_jvm(process) &&
                fnmatch(RUNTIMES[i].file, file_base_name(mapping->path), FNM_EXTMATCH) == 0)
                process->runtime = &RUNTIMES[i];
    }
    const char *status = file_read_text(&arena, arena_printf(&arena, "/proc/%d/status", pid));
    const char *numbers = status ? strstr(status, "\nNSpid:") : NULL;
    const char *last = numbers ? memrchr(numbers, '\t', strcspn(numbers + 1, "\n")) : NULL;
    struct subject subject = {0};
    process->has_ended = !mappings.count || !tracee_describe_ids(pid, &subject);
    process->own_pid = last && !process->has_ended ? (pid_t)strtol(last, NULL, 10) : pid;
    process->owner = process->has_ended ? geteuid() : (uid_t)subject.euid;
    process->birth = process->has_ended ? profile->start : clock_wall() - tracee_age(pid);
    arena_free(&arena);
}

/* As the process sees it, or -1. */
static int open_folder(const struct process *process)
{
    char path[sizeof "/proc/2147483647/root"];
    snprintf(path, sizeof path, "/proc/%d/root", process_live_thread(process->pid));
    int root = open(path, O_PATH | O_CLOEXEC);
    if (root < 0 && process->own_pid == process->pid)
        root = open("/", O_PATH | O_CLOEXEC);
    struct open_how how = {.flags = O_PATH | O_DIRECTORY | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT};
    int folder = (int)syscall(SYS_openat2, root, "tmp", &how, sizeof how);
    file_close(&root);
    return folder;
}

static int compare_entries(const void *left, const void *right)
{
    const struct entry *a = left;
    const struct entry *b = right;
    return (a->start > b->start) - (a->start < b->start);
}

/* A JVM lists its compilers' own buffers too. Nothing runs in those, and methods soon take their place. */
static bool is_scratch(const char *name)
{
    return fnmatch("@(* temporary CodeBuffer|Compile::*)", name, FNM_EXTMATCH) == 0;
}

/* A line has the start and the size in hexadecimal, and the name. The last one may be half written. */
static void parse(struct process *process)
{
    size_t before = process->entries.count;
    for (char *end; (end = memchr(process->text.bytes + process->parsed, '\n',
                                  process->text.length - process->parsed));) {
        char *line = process->text.bytes + process->parsed;
        char *size;
        char *name;
        *end = '\0';
        process->parsed = (size_t)(end + 1 - process->text.bytes);
        struct entry entry = {.start = strtoull(line, &size, 16)};
        entry.size = strtoull(size, &name, 16);
        if (name == size || *name != ' ' || entry.size > LARGEST_MAP || is_scratch(name + 1))
            continue;
        entry.text = (size_t)(name + 1 - process->text.bytes);
        vector_push(NULL, &process->entries, entry);
        process->largest = entry.size > process->largest ? entry.size : process->largest;
    }
    if (process->entries.count > before)
        qsort(process->entries.items, process->entries.count, sizeof(struct entry), compare_entries);
}

/* Anyone can write to /tmp, and an earlier process may have had the same number. */
static void read_more(struct process *process, int folder, const char *name)
{
    int file = openat(folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    struct stat status;
    if (file >= 0 && fstat(file, &status) == 0 && S_ISREG(status.st_mode) &&
        (status.st_uid == process->owner || !status.st_uid) &&
        status.st_mtim.tv_sec + 1 >= process->birth / SECOND &&
        lseek(file, (off_t)process->text.length, SEEK_SET) >= 0 &&
        file_read_descriptor(file, LARGEST_MAP, &process->text) && process->text.length)
        parse(process);
    file_close(&file);
}

/* A JVM writes its whole map each time that it is asked. The others add to theirs. */
static void look(struct process *process)
{
    char name[sizeof "perf-2147483647.map"];
    snprintf(name, sizeof name, "perf-%d.map", process->own_pid);
    int64_t start = clock_now();
    int folder = open_folder(process);
    bool was_there = faccessat(folder, name, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
    bool is_fresh =
        is_jvm(process) && !process->has_failed && jvm_write_map(process->pid, process->own_pid, folder);
    if (is_fresh)
        process->text.length = process->parsed = process->entries.count = 0;
    if (is_fresh || !is_jvm(process) || !process->text.length)
        read_more(process, folder, name);
    if (is_fresh && !was_there)
        unlinkat(folder, name, 0);
    file_close(&folder);
    int64_t now = clock_now();
    /* The first time includes waking it. One that has ignored that is not disturbed again. */
    int64_t rest = process->read_at ? (now - start) * JVM_TIME_SHARE : 0;
    process->has_failed |= is_jvm(process) && !is_fresh && now - start > SECOND;
    process->next_look = now + (is_jvm(process) && rest > LOOK_PERIOD ? rest : LOOK_PERIOD);
    process->read_at = is_fresh ? now : process->read_at;
}

/* Of those that hold the address, the last to be listed. */
static struct entry *find(const struct process *process, uint64_t address)
{
    size_t low = 0;
    for (size_t high = process->entries.count; low < high;) {
        if (process->entries.items[(low + high) / 2].start <= address)
            low = (low + high) / 2 + 1;
        else
            high = (low + high) / 2;
    }
    struct entry *found = NULL;
    for (; low && address - process->entries.items[low - 1].start < process->largest; low--) {
        struct entry *entry = &process->entries.items[low - 1];
        if (address - entry->start < entry->size && (!found || entry->text > found->text))
            found = entry;
    }
    return found;
}

/* Node writes "JS:*name /file:1:2", with a mark for each of its compilers, and Python "py::name:/file". */
static const struct place *place_of(struct profile *profile, const char *text)
{
    const char *file = NULL;
    if (fnmatch("@(JS|LazyCompile|Function):*", text, FNM_EXTMATCH) == 0) {
        text = strchr(text, ':') + 1;
        text += *text && strchr("~^+*", *text);
        file = strstr(text, " /") ? strstr(text, " /") : strrchr(text, ' ');
    } else if (strncmp(text, "py::", strlen("py::")) == 0) {
        text += strlen("py::");
        file = strchr(text, ':');
    }
    char *name = arena_text(NULL, text, file ? (size_t)(file - text) : strlen(text));
    const struct place *place =
        profile_place(profile, PLACE_USER, *name ? name : "(anonymous)", file ? file + 1 : "");
    free(name);
    return place;
}

const struct place *jit_place(struct jit_maps *maps, struct profile *profile, pid_t pid, uint64_t address)
{
    struct process *process =
        number_map_obtain(profile->arena, &maps->processes, (uint64_t)pid, sizeof *process);
    /* It may have been sampled while it was still loading its runtime. */
    if (!process->pid ||
        (!process->generates_code && !process->has_ended && clock_now() >= process->next_look)) {
        process->pid = pid;
        describe(process, profile);
        if (is_jvm(process) && !tracee_was_given(pid, "-XX:+PreserveFramePointer"))
            text_list_add(profile->arena, &maps->advice,
                          "Java's callers are known only with -XX:+PreserveFramePointer");
    }
    int64_t now = clock_now();
    if (now >= process->next_look &&
        (!is_jvm(process) || now - process->read_at > JVM_MAP_LIFE || !find(process, address)))
        look(process);
    struct entry *entry = find(process, address);
    if (entry && !entry->place)
        entry->place = place_of(profile, process->text.bytes + entry->text);
    return entry ? entry->place : NULL;
}

void jit_finish(struct jit_maps *maps, struct arena *arena, text_list *given)
{
    for (size_t i = 0; i < maps->processes.capacity; i++) {
        struct process *process = maps->processes.slots[i].value;
        if (!process)
            continue;
        if (process->runtime && process->generates_code && !process->entries.count)
            text_list_add(arena, &maps->advice, process->runtime->advice);
        free(process->entries.items);
        buffer_free(&process->text);
    }
    vector_each(advice, &maps->advice) {
        if (!text_list_has(given, *advice))
            report_warning("%s", *advice);
        text_list_add(NULL, given, *advice);
    }
    *maps = (struct jit_maps){0};
}
