#include "trace/rtt/phoenix.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "support/system/file.h"

#define NUMBER(name, size) {#name, SLOT_INTEGER, size, false, false, false}
#define NAME(size) {"name", SLOT_TEXT, size, false, false, false}
#define PID NUMBER(pid, 2)
#define TID NUMBER(tid, 2)
#define LOCK NUMBER(lid, 4)

enum {
    FIRST_ID = 0x20,
    MOST_SLOTS = 4,
    MAX_FILE_BYTES = 16 << 20,
};

static const struct slot HEADER[] = {NUMBER(timestamp, 4), NUMBER(id, 1)};

/* By rising id. */
static const struct {
    const char *name;
    struct slot slots[MOST_SLOTS];
} RECORDS[] = {
    {"interrupt_enter", {NUMBER(irq, 1)}},
    {"interrupt_exit", {NUMBER(irq, 1)}},
    {"thread_scheduling", {TID}},
    {"thread_preempted", {TID}},
    {"thread_enqueued", {TID}},
    {"thread_waking", {TID}},
    {"thread_create", {PID, TID, NUMBER(prio, 1), NAME(128)}},
    {"thread_end", {PID, TID}},
    {"syscall_enter", {NUMBER(n, 1), TID}},
    {"syscall_exit", {NUMBER(n, 1), TID}},
    {"sched_enter", {NUMBER(cpu, 1)}},
    {"sched_exit", {NUMBER(cpu, 1)}},
    {"lock_name", {LOCK, NAME(16)}},
    {"lock_set_enter", {TID, LOCK}},
    {"lock_set_acquired", {TID, LOCK}},
    {"lock_set_exit", {TID, LOCK}},
    {"lock_clear", {TID, LOCK}},
    {"thread_priority", {TID, NUMBER(priority, 1)}},
    {"process_kill", {PID}},
    {"process_exec", {PID, TID, NUMBER(prio, 1), NAME(128)}},
};

static const char SYSCALLS[] =
    "debug sys_mmap sys_munmap sys_fork vforksvc exec spawnSyspage sys_exit sys_waitpid threadJoin getpid "
    "getppid gettid beginthreadex endthread nsleep phMutexCreate phMutexLock mutexTry mutexUnlock "
    "phCondCreate phCondWait condSignal condBroadcast resourceDestroy interrupt portCreate portDestroy "
    "portRegister msgSend msgRecv msgRespond lookup gettime settime keepidle platformctl wdgreload "
    "threadsinfo meminfo sys_perf_start sys_perf_read sys_perf_finish sys_perf_stop syspageprog va2pa "
    "signalHandle signalPost signalMask signalSuspend priority sys_read sys_write sys_open sys_close "
    "sys_link sys_unlink sys_fcntl sys_ftruncate sys_lseek sys_dup sys_dup2 sys_pipe sys_mkfifo sys_chmod "
    "sys_fstat sys_fsync sys_accept sys_accept4 sys_bind sys_connect sys_gethostname sys_getpeername "
    "sys_getsockname sys_getsockopt sys_listen sys_recvfrom sys_sendto sys_recvmsg sys_sendmsg sys_socket "
    "sys_socketpair sys_shutdown sys_sethostname sys_setsockopt sys_ioctl sys_futimens sys_poll sys_tkill "
    "sys_setpgid sys_getpgid sys_setpgrp sys_getpgrp sys_setsid sys_spawn release sbi_putchar sbi_getchar "
    "sigreturn sys_mprotect sys_statvfs sys_uname";

static const char *read_text(struct arena *arena, const char *path, struct problem *problem)
{
    struct buffer content = {0};
    bool ok = file_read(path, MAX_FILE_BYTES, &content);
    if (!ok)
        problem_describe(problem, "cannot read '%s': %s", path, strerror(errno));
    else if (memchr(content.bytes, '\0', content.length))
        ok = problem_set(problem, "'%s' has NUL bytes; it must be plain text, in UTF-8", path);
    const char *text = buffer_finish(&content, arena);
    return ok ? text : NULL;
}

bool phoenix_records(struct arena *arena, const char *path, struct tsdl *tsdl, struct problem *problem)
{
    if (path) {
        const char *text = read_text(arena, path, problem);
        return text && tsdl_parse(arena, path, text, tsdl, problem);
    }
    *tsdl = (struct tsdl){.frequency = 1000000};
    for (size_t i = 0; i < COUNT_OF(HEADER); i++)
        vector_push(arena, &tsdl->header, HEADER[i]);
    for (size_t i = 0; i < COUNT_OF(RECORDS); i++) {
        struct record_format record = {RECORDS[i].name, FIRST_ID + i, {0}};
        for (size_t slot = 0; slot < MOST_SLOTS && RECORDS[i].slots[slot].name; slot++)
            vector_push(arena, &record.slots, RECORDS[i].slots[slot]);
        vector_push(arena, &tsdl->records, record);
    }
    return true;
}

static const char *skip_word(const char *text)
{
    while (isalnum((unsigned char)*text) || *text == '_')
        text++;
    return text;
}

/* The kernel lists them as `ID(name)`, in a macro. */
bool phoenix_syscalls(struct arena *arena, const char *path, text_list *names, struct problem *problem)
{
    if (!path) {
        for (char *rest = arena_text(arena, SYSCALLS, strlen(SYSCALLS)); rest;)
            vector_push(arena, names, strsep(&rest, " "));
        return true;
    }
    const char *text = read_text(arena, path, problem);
    if (!text)
        return false;
    while (*(text = skip_blanks(text))) {
        const char *end = skip_word(text);
        const char *bracket = skip_blanks(end);
        if (end - text == 2 && strncmp(text, "ID", 2) == 0 && *bracket == '(') {
            const char *name = skip_blanks(bracket + 1);
            end = skip_word(name);
            vector_push(arena, names, arena_text(arena, name, (size_t)(end - name)));
        }
        text = end > text ? end : text + 1;
    }
    return names->count ||
           problem_set(problem, "'%s' lists no system call as ID(name); give the kernel's include/syscalls.h",
                       path);
}
