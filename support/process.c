#include "support/process.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdint.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/file.h"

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
