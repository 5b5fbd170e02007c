/* The command waits between fork and exec, so that `begin` knows its pid and no probe can be missed. */
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "runtime/follow/state.h"
#include "support/system/file.h"

enum {
    CANNOT_RUN = 127
};

static bool become_user(const struct account *user)
{
    if (!user)
        return true;
    return (user->id == geteuid() || (initgroups(user->name, user->group) == 0 && setgid(user->group) == 0 &&
                                      setuid(user->id) == 0)) &&
           setenv("HOME", user->home, true) == 0 && setenv("USER", user->name, true) == 0 &&
           setenv("LOGNAME", user->name, true) == 0;
}

static _Noreturn void become_command(const struct command *command, uint32_t *unseen_thread, int gate,
                                     int outcome)
{
    struct pollfd go = {.fd = gate, .events = POLLIN};
    int cause = become_user(command->user) ? 0 : errno;
    /* The byte is left unread, as probes would count it as the command's input. */
    bool may_run = TEMP_FAILURE_RETRY(poll(&go, 1, -1)) == 1 && go.revents & POLLIN;
    STORE_RELEASE(*unseen_thread, 0);
    if (may_run) {
        /* This form also runs a script that has no #! line. */
        if (!cause && execvp(command->program, command->arguments) != 0)
            cause = errno;
        file_write_descriptor(outcome, &cause, sizeof cause);
    }
    _exit(CANNOT_RUN);
}

bool launch_command(const struct command *command, uint32_t *unseen_thread, struct launch *launch,
                    struct problem *problem)
{
    int gate[2];
    int outcome[2];
    if (pipe2(gate, O_CLOEXEC) != 0 || pipe2(outcome, O_CLOEXEC | O_NONBLOCK) != 0)
        return problem_set(problem, "cannot create a pipe: %s", strerror(errno));
    /* File capabilities make a process undumpable, and so its child untraceable. The kernel still lets only
     * those with the same capabilities trace us. */
    if (getauxval(AT_SECURE) && getuid() == geteuid() && getgid() == getegid())
        prctl(PR_SET_DUMPABLE, 1);
    *launch = (struct launch){fork(), gate[1], outcome[0]};
    if (launch->pid < 0)
        return problem_set(problem, "cannot start the command: %s", strerror(errno));
    if (launch->pid == 0) {
        close(gate[1]);
        become_command(command, unseen_thread, gate[0], outcome[1]);
    }
    STORE_RELEASE(*unseen_thread, (uint32_t)launch->pid);
    close(gate[0]);
    close(outcome[1]);
    return true;
}
