/* The command waits between fork and exec, so that `begin` knows its pid and no probe can be missed. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "runtime/user/state.h"
#include "runtime/user/tracee.h"
#include "support/file.h"

enum {
    CANNOT_RUN = 127
};

static _Noreturn void become_command(const struct command *command, int gate, int outcome)
{
    char go;
    if (TEMP_FAILURE_RETRY(read(gate, &go, 1)) == 1) {
        /* This form also runs a script that has no #! line. */
        execvp(command->program, command->arguments);
        int cause = errno;
        file_write_descriptor(outcome, &cause, sizeof cause);
    }
    _exit(CANNOT_RUN);
}

bool launch_command(const struct command *command, struct launch *launch, struct problem *problem)
{
    int gate[2];
    int outcome[2];
    if (pipe2(gate, O_CLOEXEC) != 0 || pipe2(outcome, O_CLOEXEC | O_NONBLOCK) != 0)
        return problem_set(problem, "cannot create a pipe: %s", strerror(errno));
    *launch = (struct launch){fork(), gate[1], outcome[0]};
    if (launch->pid < 0)
        return problem_set(problem, "cannot start the command: %s", strerror(errno));
    if (launch->pid == 0) {
        close(gate[1]);
        become_command(command, gate[0], outcome[1]);
    }
    close(gate[0]);
    close(outcome[1]);
    return true;
}

bool launch_trace(const struct launch *launch, struct problem *problem)
{
    uint64_t options = PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACEVFORKDONE |
                       PTRACE_O_TRACECLONE | PTRACE_O_TRACEEXEC | PTRACE_O_TRACESYSGOOD;
    if (tracee_request(PTRACE_SEIZE, launch->pid, 0, options))
        return true;
    const char *cause = strerror(errno);
    const char *advice = "a sandbox may forbid ptrace; in a container, add the SYS_PTRACE capability";
    char *scope = file_read_text(NULL, "/proc/sys/kernel/yama/ptrace_scope");
    if (tracee_status(launch->pid, "TracerPid", 10))
        advice = "a debugger or tracer already follows tscript's children; run tscript outside it";
    else if (scope && *scope >= '2')
        advice = "kernel.yama.ptrace_scope forbids it; set that to 1 or lower, or run as root";
    free(scope);
    return problem_set(problem, "cannot trace the command (%s): %s", cause, advice);
}
