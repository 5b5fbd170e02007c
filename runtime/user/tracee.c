#include "runtime/user/tracee.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "support/file.h"

enum {
    NAME_BYTES = 16
};

bool tracee_request(enum __ptrace_request request, pid_t tid, uint64_t address, uint64_t data)
{
    return syscall(SYS_ptrace, request, tid, address, data) == 0;
}

bool tracee_get_registers(pid_t tid, struct user_regs_struct *registers)
{
    *registers = (struct user_regs_struct){0};
    return tracee_request(PTRACE_GETREGS, tid, 0, (uint64_t)registers);
}

bool tracee_set_registers(pid_t tid, const struct user_regs_struct *registers)
{
    return tracee_request(PTRACE_SETREGS, tid, 0, (uint64_t)registers);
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
    return pread(memory, into, size, (off_t)address) == (ssize_t)size;
}

bool tracee_write(int memory, uint64_t address, const void *from, size_t size)
{
    return pwrite(memory, from, size, (off_t)address) == (ssize_t)size;
}

static char *skip_field(char *text)
{
    text += strcspn(text, " ");
    return text + strspn(text, " ");
}

mapping_list tracee_mappings(struct arena *arena, pid_t tid)
{
    mapping_list mappings = {0};
    char *text = file_read_text(arena, proc_path(tid, "maps").text);
    /* START-END PERMISSIONS OFFSET DEVICE INODE PATH */
    for (char *line; (line = strsep(&text, "\n")) && *line;) {
        struct mapping mapping = {.start = strtoull(line, &line, 16)};
        mapping.end = strtoull(line + 1, &line, 16);
        mapping.is_executable = line[3] == 'x';
        mapping.offset = strtoull(skip_field(line + 1), &line, 16);
        mapping.inode = strtoull(skip_field(line + 1), &line, 10);
        mapping.path = line + strspn(line, " ");
        vector_push(arena, &mappings, mapping);
    }
    return mappings;
}

uint64_t tracee_status(pid_t tid, const char *name, int base)
{
    char label[32];
    snprintf(label, sizeof label, "\n%s:", name);
    char *text = file_read_text(NULL, proc_path(tid, "status").text);
    const char *line = text ? strstr(text, label) : NULL;
    uint64_t value = line ? strtoull(line + strlen(label), NULL, base) : 0;
    free(text);
    return value;
}

bool tracee_is_zombie(pid_t tid)
{
    char *text = file_read_text(NULL, proc_path(tid, "status").text);
    bool zombie = !text || strstr(text, "\nState:\tZ");
    free(text);
    return zombie;
}

void tracee_name(pid_t tid, char *name)
{
    char *text = file_read_text(NULL, proc_path(tid, "comm").text);
    memset(name, 0, NAME_BYTES);
    if (text && *text)
        snprintf(name, NAME_BYTES, "%.*s", (int)strlen(text) - 1, text);
    free(text);
}
