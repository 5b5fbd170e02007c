#include "cli/service.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/common.h"
#include "support/report.h"
#include "support/system/file.h"

/* Stands in for the run's own tap until the probes are attached. */
struct starter {
    struct tap tap;
    struct tap *own; /* or NULL */
    struct run_options *run;
    int parent;   /* with -F, a socket to the first process; otherwise -1 */
    int messages; /* with -F, what becomes standard error */
};

/* Where systemd listens, as sd_notify(3) describes. A command of -c may mean to answer there itself. */
static const char *manager_address(const struct run_options *run)
{
    const char *address = run->command ? NULL : getenv("NOTIFY_SOCKET");
    return address && (*address == '/' || *address == '@') ? address : NULL;
}

static void tell_manager(const struct run_options *run)
{
    static const char READY[] = "READY=1\n";
    const char *name = manager_address(run);
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (!name || strlen(name) >= sizeof address.sun_path)
        return;
    snprintf(address.sun_path, sizeof address.sun_path, "%s", name);
    if (*name == '@')
        address.sun_path[0] = '\0';
    int sender = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (sender < 0 || sendto(sender, READY, strlen(READY), MSG_NOSIGNAL, (const struct sockaddr *)&address,
                             (socklen_t)(offsetof(struct sockaddr_un, sun_path) + strlen(name))) < 0)
        report_warning("cannot tell the service manager at '%s' that the run has begun: %s", name,
                       strerror(errno));
    file_close(&sender);
}

/* Until now, Ctrl-C has reached this process too. */
static void leave_terminal(struct starter *starter)
{
    setsid();
    dup2(starter->messages, STDERR_FILENO);
    file_close(&starter->messages);
    /* If the first process is gone, nobody knows of this run. */
    if (send(starter->parent, "", 1, MSG_NOSIGNAL) != 1)
        raise(SIGTERM);
    file_close(&starter->parent);
}

static void on_armed(struct tap *tap, pid_t target)
{
    struct starter *starter = (struct starter *)tap;
    starter->run->tap = starter->own;
    if (starter->own)
        starter->own->armed(starter->own, target);
    if (starter->parent >= 0)
        leave_terminal(starter);
    else
        tell_manager(starter->run);
}

static bool on_record(struct tap *tap, uint32_t format, const uint64_t *values, uint64_t count)
{
    struct tap *own = ((struct starter *)tap)->own;
    return own && own->record(own, format, values, count);
}

static bool on_drained(struct tap *tap, uint64_t missed)
{
    struct tap *own = ((struct starter *)tap)->own;
    return !own || own->drained(own, missed);
}

/* A standard error that goes to a file can stay. Any other would keep a terminal or a pipe's reader. */
static int open_messages(const struct options *options)
{
    struct stat status;
    if (fstat(STDERR_FILENO, &status) == 0 && S_ISREG(status.st_mode))
        return fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0);
    bool is_file = fstat(options->run.output, &status) == 0 && S_ISREG(status.st_mode);
    const char *path = is_file && options->run.output_path
                           ? arena_printf(options->arena, "%s-errors", options->run.output_path)
                           : "/dev/null";
    int file = open(path, O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, DEFFILEMODE);
    if (file < 0)
        cli_fail("cannot write to '%s': %s", path, strerror(errno));
    return file;
}

/* Passes on what has come so far, and closes the pipe at its end. */
static void relay(int *messages)
{
    char chunk[BUFSIZ];
    ssize_t count;
    while ((count = read(*messages, chunk, sizeof chunk)) > 0)
        file_write_descriptor(STDERR_FILENO, chunk, (size_t)count);
    if (count == 0)
        file_close(messages);
}

/* Returns the first process's exit status. */
static int await_child(pid_t child, int socket, int messages)
{
    struct pollfd sources[] = {{socket, POLLIN, 0}, {messages, POLLIN, 0}};
    fcntl(messages, F_SETFL, O_NONBLOCK);
    while (!sources[0].revents) {
        poll(sources, COUNT_OF(sources), -1);
        if (sources[1].fd >= 0)
            relay(&sources[1].fd);
    }
    if (recv(socket, &(char){0}, 1, 0) == 1) {
        printf("%d\n", child);
        return EXIT_SUCCESS;
    }
    int status = 0;
    TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
    if (WIFSIGNALED(status))
        cli_fail("the run was killed as it started: %s", strsignal(WTERMSIG(status)));
    return WEXITSTATUS(status);
}

/* The child's standard streams change before it forks the supervisor, which would keep them open. */
static void fork_into_background(const struct options *options, struct starter *starter)
{
    int sockets[2];
    int pipe[2];
    starter->messages = open_messages(options);
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    bool ok = null >= 0 && socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) == 0 &&
              pipe2(pipe, O_CLOEXEC) == 0;
    /* If it were ignored, the child would leave no status. */
    signal(SIGCHLD, SIG_DFL);
    pid_t child = ok ? fork() : -1;
    if (child < 0)
        cli_fail("cannot go into the background: %s", strerror(errno));
    if (child) {
        close(sockets[1]);
        close(pipe[1]);
        exit(await_child(child, sockets[0], pipe[0]));
    }
    starter->parent = sockets[1];
    dup2(null, STDIN_FILENO);
    dup2(null, STDOUT_FILENO);
    dup2(pipe[1], STDERR_FILENO);
    close(null);
    close(sockets[0]);
    close(pipe[0]);
    close(pipe[1]);
}

void service_start(struct options *options)
{
    if (!options->runs_in_background && !manager_address(&options->run))
        return;
    struct starter *starter = arena_new(options->arena, struct starter);
    *starter = (struct starter){.tap = {.armed = on_armed, .record = on_record, .drained = on_drained},
                                .own = options->run.tap,
                                .run = &options->run,
                                .parent = -1,
                                .messages = -1};
    options->run.tap = &starter->tap;
    if (options->runs_in_background)
        fork_into_background(options, starter);
}

void service_start_without_probes(const struct options *options)
{
    tell_manager(&options->run);
}
