#include "runtime/tracee.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "arch/order.h"
#include "debuginfo/elf_file.h"
#include "support/system/clock.h"
#include "support/system/file.h"

enum {
    NAME_BYTES = 16
};

bool tracee_request(enum __ptrace_request request, pid_t tid, uint64_t address, uint64_t data)
{
    return syscall(SYS_ptrace, request, tid, address, data) == 0;
}

bool tracee_exists(pid_t tid)
{
    return registers_get(tid, &(struct registers){0});
}

enum call_stop tracee_call_stop(pid_t tid)
{
    uint8_t kind = PTRACE_SYSCALL_INFO_NONE;
    tracee_request(PTRACE_GET_SYSCALL_INFO, tid, sizeof kind, (uint64_t)&kind);
    if (kind == PTRACE_SYSCALL_INFO_ENTRY)
        return CALL_STOP_ENTRY;
    return kind == PTRACE_SYSCALL_INFO_EXIT ? CALL_STOP_EXIT : CALL_STOP_NONE;
}

uint64_t tracee_get_mask(pid_t tid)
{
    uint64_t mask = 0;
    tracee_request(PTRACE_GETSIGMASK, tid, sizeof mask, (uint64_t)&mask);
    return mask;
}

void tracee_set_mask(pid_t tid, uint64_t mask)
{
    tracee_request(PTRACE_SETSIGMASK, tid, sizeof mask, (uint64_t)&mask);
}

struct proc_path {
    char text[48];
};

static struct proc_path proc_path(pid_t tid, const char *name)
{
    struct proc_path path;
    snprintf(path.text, sizeof path.text, "/proc/%d/%s", tid, name);
    return path;
}

int tracee_open_memory(pid_t tid)
{
    return open(proc_path(tid, "mem").text, O_RDWR | O_CLOEXEC);
}

bool tracee_read(int memory, uint64_t address, void *into, size_t size)
{
    ssize_t count = pread(memory, into, size, (off_t)address);
    ACQUIRE_BARRIER();
    return count == (ssize_t)size;
}

bool tracee_write(int memory, uint64_t address, const void *from, size_t size)
{
    RELEASE_BARRIER();
    ssize_t count = pwrite(memory, from, size, (off_t)address);
    if (count >= 0 && count != (ssize_t)size)
        errno = count ? EIO : ESRCH;
    return count == (ssize_t)size;
}

static char *skip_field(char *text)
{
    text += strcspn(text, " ");
    return text + strspn(text, " ");
}

/* The number in a column of a line of /proc/TID/status. */
static uint64_t status_field(const char *text, const char *name, int column, int base)
{
    char label[32];
    snprintf(label, sizeof label, "\n%s:", name);
    char *next = text ? strstr(text, label) : NULL;
    if (!next)
        return 0;
    next += strlen(label);
    uint64_t value = 0;
    for (int i = 0; i <= column; i++)
        value = strtoull(next, &next, base);
    return value;
}

uint64_t tracee_status(pid_t tid, const char *name, int base)
{
    char *text = file_read_text(NULL, proc_path(tid, "status").text);
    uint64_t value = status_field(text, name, 0, base);
    free(text);
    return value;
}

/* The first process of a namespace gets only the signals that it handles. */
static bool is_first_process(const char *status)
{
    const char *line = status ? strstr(status, "\nNStgid:") : NULL;
    const char *end = line ? strchr(line + 1, '\n') : NULL;
    return end && strncmp(end - 2, "\t1", 2) == 0;
}

bool tracee_ignores(pid_t tid, int signal)
{
    char *text = file_read_text(NULL, proc_path(tid, "status").text);
    bool by_default = signal == SIGCHLD || signal == SIGCONT || signal == SIGURG || signal == SIGWINCH ||
                      (signal != SIGSTOP && is_first_process(text));
    bool ignores = status_field(text, "SigIgn", 0, 16) & signal_bit(signal) ||
                   (by_default && !(status_field(text, "SigCgt", 0, 16) & signal_bit(signal)));
    free(text);
    return ignores;
}

bool tracee_has_handler_due(pid_t tid)
{
    char *text = file_read_text(NULL, proc_path(tid, "status").text);
    uint64_t pending = status_field(text, "SigPnd", 0, 16) | status_field(text, "ShdPnd", 0, 16);
    bool is_due = pending & status_field(text, "SigCgt", 0, 16) & ~status_field(text, "SigBlk", 0, 16);
    free(text);
    return is_due;
}

void tracee_describe_arguments(pid_t tid, struct subject *subject)
{
    enum {
        FIELD_AFTER_NAME = 3,
        FIELD_ARGUMENTS = 48
    };
    char *text = file_read_text(NULL, proc_path(tid, "stat").text);
    char *field = text ? strrchr(text, ')') : NULL;
    for (int i = FIELD_AFTER_NAME; field && i <= FIELD_ARGUMENTS; i++)
        field = skip_field(field);
    subject->arguments_start = field ? strtoull(field, &field, 10) : 0;
    subject->arguments_end = field ? strtoull(field, NULL, 10) : 0;
    free(text);
}

bool tracee_describe_ids(pid_t tid, struct subject *subject)
{
    char *text = file_read_text(NULL, proc_path(tid, "status").text);
    if (!text)
        return false;
    *subject = (struct subject){.pid = (int64_t)status_field(text, "Tgid", 0, 10),
                                .tid = tid,
                                .ppid = (int64_t)status_field(text, "PPid", 0, 10),
                                .uid = (int64_t)status_field(text, "Uid", 0, 10),
                                .gid = (int64_t)status_field(text, "Gid", 0, 10),
                                .euid = (int64_t)status_field(text, "Uid", 1, 10),
                                .egid = (int64_t)status_field(text, "Gid", 1, 10)};
    free(text);
    return true;
}

bool tracee_describe(pid_t tid, struct subject *subject)
{
    if (!tracee_describe_ids(tid, subject))
        return false;
    tracee_describe_arguments(tid, subject);
    tracee_name(tid, subject->name);
    return true;
}

pid_list tracee_threads(struct arena *arena, pid_t pid)
{
    return pid_list_of_folder(arena, proc_path(pid, "task").text);
}

static void add_once(struct arena *arena, pid_list *list, pid_t pid)
{
    if (!pid_list_has(list, pid))
        vector_push(arena, list, pid);
}

/* Not every kernel has /proc/PID/task/TID/children. */
pid_list tracee_family(struct arena *arena, const pid_list *roots, pid_t excluded)
{
    pid_list all = pid_list_of_folder(arena, "/proc");
    pid_t *parents = arena_array(arena, pid_t, all.count);
    for (size_t i = 0; i < all.count; i++)
        parents[i] = (pid_t)tracee_status(all.items[i], "PPid", 10);
    pid_list family = {0};
    vector_each(root, roots)
        add_once(arena, &family, *root);
    for (size_t member = 0; member < family.count; member++)
        for (size_t i = 0; i < all.count; i++)
            if (parents[i] == family.items[member] && all.items[i] != excluded)
                add_once(arena, &family, all.items[i]);
    return family;
}

bool tracee_was_given(pid_t pid, const char *text)
{
    struct buffer given = {0};
    file_read(proc_path(pid, "cmdline").text, SIZE_MAX, &given);
    file_read(proc_path(pid, "environ").text, SIZE_MAX, &given);
    bool found = false;
    for (size_t at = 0; at < given.length && !found; at++)
        found = (at == 0 || strchr(" =", given.bytes[at - 1])) &&
                strncmp(given.bytes + at, text, strlen(text)) == 0;
    buffer_free(&given);
    return found;
}

char tracee_state(pid_t tid)
{
    static const char LABEL[] = "\nState:\t";
    char *text = file_read_text(NULL, proc_path(tid, "status").text);
    const char *line = text ? strstr(text, LABEL) : NULL;
    char state = *(line ? line + strlen(LABEL) : "");
    free(text);
    return state;
}

/* proc(5) numbers the fields from 1. */
static uint64_t stat_field(pid_t tid, int number)
{
    enum {
        NAME_FIELD = 2
    };
    char *path = arena_printf(NULL, "/proc/%d/task/%d/stat", tid, tid);
    char *text = file_read_text(NULL, path);
    free(path);
    char *field = text ? strrchr(text, ')') : NULL;
    for (int i = NAME_FIELD; field && i < number; i++)
        field = skip_field(field);
    uint64_t value = field ? strtoull(field, NULL, 10) : 0;
    free(text);
    return value;
}

int64_t tracee_age(pid_t tid)
{
    enum {
        START_FIELD = 22
    };
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    int64_t start = (int64_t)stat_field(tid, START_FIELD) * (SECOND / sysconf(_SC_CLK_TCK));
    return start ? now.tv_sec * SECOND + now.tv_nsec - start : 0;
}

uint64_t tracee_heap_start(pid_t tid)
{
    enum {
        HEAP_FIELD = 47
    };
    return stat_field(tid, HEAP_FIELD);
}

bool tracee_is_exiting(pid_t tid)
{
    enum {
        FLAGS_FIELD = 9,
        EXITING = 1 << 2, /* PF_EXITING */
    };
    return stat_field(tid, FLAGS_FIELD) & EXITING || tracee_is_zombie(tid);
}

uint64_t tracee_cpu(pid_t tid)
{
    enum {
        CPU_FIELD = 39
    };
    return stat_field(tid, CPU_FIELD);
}

bool tracee_is_zombie(pid_t tid)
{
    char state = tracee_state(tid);
    return !state || state == 'Z';
}

bool tracee_is_ending(pid_t tid)
{
    char *text = file_read_text(NULL, proc_path(tid, "status").text);
    bool is_ending = !text || !strstr(text, "\nVmSize:") ||
                     (status_field(text, "SigPnd", 0, 16) | status_field(text, "ShdPnd", 0, 16)) &
                         (signal_bit(SIGKILL) | signal_bit(SIGTERM));
    free(text);
    return is_ending;
}

void tracee_name(pid_t tid, char *name)
{
    char *text = file_read_text(NULL, proc_path(tid, "comm").text);
    memset(name, 0, NAME_BYTES);
    if (text && *text)
        snprintf(name, NAME_BYTES, "%.*s", (int)strlen(text) - 1, text);
    free(text);
}

bool process_has_capability(int capability)
{
    return tracee_status(getpid(), "CapEff", 16) >> capability & 1;
}

bool process_is_written_in_go(pid_t tid)
{
    struct elf_file *file = elf_file_open(proc_path(tid, "exe").text, &(struct problem){0});
    bool is_go = file && elf_file_is_go(file);
    elf_file_close(file);
    return is_go;
}

bool trace_reaches_other_users(void)
{
    return geteuid() == 0 || process_has_capability(CAP_SYS_PTRACE);
}
