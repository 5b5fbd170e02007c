#include "support/system/process.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/system/file.h"

bool pid_list_has(const pid_list *list, pid_t pid)
{
    vector_each(item, list)
        if (*item == pid)
            return true;
    return false;
}

pid_list pid_list_of_folder(struct arena *arena, const char *folder)
{
    pid_list numbers = {0};
    DIR *stream = opendir(folder);
    if (!stream)
        return numbers;
    for (const struct dirent *entry; (entry = readdir(stream));)
        if (isdigit((unsigned char)entry->d_name[0]))
            vector_push(arena, &numbers, (pid_t)strtol(entry->d_name, NULL, 10));
    closedir(stream);
    return numbers;
}

enum thread_flag {
    THREAD_IS_EXITING = 0x4,
    THREAD_IS_IO_WORKER = 0x10,
    THREAD_IS_USER_WORKER = 0x4000, /* also those of vhost and KVM */
};

/* One that has gone counts as exiting. */
static unsigned long thread_flags(pid_t tid)
{
    enum {
        FIELD_STATE = 3,
        FIELD_FLAGS = 9
    };
    struct arena arena = {0};
    const char *field = file_read_text(&arena, arena_printf(&arena, "/proc/%d/task/%d/stat", tid, tid));
    field = field ? strrchr(field, ')') : NULL;
    for (int i = FIELD_STATE; field && i <= FIELD_FLAGS; i++)
        field = strchr(field + 1, ' ');
    unsigned long flags = field ? strtoul(field, NULL, 10) : THREAD_IS_EXITING;
    arena_free(&arena);
    return flags;
}

bool thread_is_kernel_worker(pid_t tid)
{
    return thread_flags(tid) & (THREAD_IS_IO_WORKER | THREAD_IS_USER_WORKER);
}

pid_t process_live_thread(pid_t pid)
{
    if (!(thread_flags(pid) & THREAD_IS_EXITING))
        return pid;
    struct arena arena = {0};
    pid_list threads = pid_list_of_folder(&arena, arena_printf(&arena, "/proc/%d/task", pid));
    pid_t live = pid;
    vector_each(tid, &threads)
        if (live == pid && !(thread_flags(*tid) & THREAD_IS_EXITING) && !thread_is_kernel_worker(*tid))
            live = *tid;
    arena_free(&arena);
    return live;
}

void process_raise_file_limit(void)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
}

static void redirect(posix_spawn_file_actions_t *actions, int from, int to)
{
    if (from >= 0)
        posix_spawn_file_actions_adddup2(actions, from, to);
    else
        posix_spawn_file_actions_addopen(actions, to, "/dev/null", O_RDWR, 0);
}

int process_run(const char *const *arguments, int input, bool with_errors, struct buffer *output)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return -1;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    redirect(&actions, input, STDIN_FILENO);
    redirect(&actions, ends[1], STDOUT_FILENO);
    redirect(&actions, with_errors ? ends[1] : -1, STDERR_FILENO);
    pid_t child;
    bool started = posix_spawnp(&child, arguments[0], &actions, NULL, (char *const *)arguments, environ) == 0;
    posix_spawn_file_actions_destroy(&actions);
    file_close(&ends[1]);
    file_read_descriptor(ends[0], SIZE_MAX, output);
    file_close(&ends[0]);
    int status;
    return started && TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) == child && WIFEXITED(status)
               ? WEXITSTATUS(status)
               : -1;
}

bool process_is_unlimited(pid_t tid, const char *limit)
{
    struct arena arena = {0};
    const char *text = file_read_text(&arena, arena_printf(&arena, "/proc/%d/limits", tid));
    const char *line = text ? strstr(text, limit) : NULL;
    const char *soft = line ? line + strlen(limit) + strspn(line + strlen(limit), " ") : "";
    bool is_unlimited = strncmp(soft, "unlimited", strlen("unlimited")) == 0;
    arena_free(&arena);
    return is_unlimited;
}
