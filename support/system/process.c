#include "support/system/process.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdint.h>
#include <stdlib.h>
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
