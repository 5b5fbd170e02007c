/* The runner, a portable program that is built into tscript to be sent to hosts. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/report.h"
#include "support/system/clock.h"
#include "support/system/file.h"
#include "support/system/portable.h"
#include "support/system/start.h"
#include "tools/remote/server/server.h"

/* For the last words of a command that outlives the run. */
#define LINGER_TIME (200 * MILLISECOND)
/* For the end probes, when nobody is left to read them. */
#define PARTING_TIME (10 * SECOND)

enum {
    CHUNK_BYTES = 1 << 16,
    FULL_OUTBOX = 1 << 18,
    LINGER_BYTES = 1 << 22,
};

enum {
    SOURCE_INPUT = STREAMS,
    SOURCE_OUTPUT,
    SOURCE_WORKER,
    SOURCE_WORKER_INPUT,
    SOURCES,
};

/* The runner is a program of its own, and so may exit. */
static _Noreturn void fail(const char *reason)
{
    report_error("%s", reason);
    exit(EXIT_FAILURE);
}

static void say_hello(struct server *server)
{
    struct utsname system;
    struct buffer content = {0};
    uname(&system);
    wire_add_text(&content, system.nodename);
    wire_add_text(&content, system.release);
    wire_add_number(&content, sysconf(_SC_NPROCESSORS_CONF));
    wire_add_number(&content, clock_steady_origin());
    wire_put_buffer(&server->outbox, FRAME_HELLO, &content);
}

static void start_worker(struct server *server, struct frame *request)
{
    struct worker_process *worker = &server->worker;
    int sockets[2];
    int input[2];
    int streams[STREAMS][2];
    bool ok =
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) == 0 && pipe2(input, O_CLOEXEC) == 0;
    for (enum stream stream = 0; stream < STREAMS; stream++)
        ok = ok && pipe2(streams[stream], O_CLOEXEC) == 0;
    pid_t pid = ok ? fork() : -1;
    if (pid < 0)
        fail(arena_printf(&server->arena, "cannot start the run: %s", strerror(errno)));
    if (pid == 0) {
        dup2(input[0], STDIN_FILENO);
        dup2(streams[STREAM_STDOUT][1], STDOUT_FILENO);
        dup2(streams[STREAM_STDERR][1], STDERR_FILENO);
        const int unused[] = {server->input,
                              server->output,
                              sockets[0],
                              input[0],
                              input[1],
                              streams[STREAM_STDOUT][1],
                              streams[STREAM_STDERR][1]};
        for (size_t i = 0; i < COUNT_OF(unused); i++)
            close(unused[i]);
        for (enum stream stream = 0; stream < STREAMS; stream++)
            close(streams[stream][0]);
        worker_main(server, request, sockets[1], streams[STREAM_OUTPUT][1]);
    }
    close(sockets[1]);
    close(input[0]);
    *worker = (struct worker_process){.pid = pid,
                                      .socket = sockets[0],
                                      .input = input[1],
                                      .awaits_arming = frame_number(request) & RUN_HAS_TAP};
    fcntl(worker->input, F_SETFL, O_NONBLOCK);
    for (enum stream stream = 0; stream < STREAMS; stream++) {
        close(streams[stream][1]);
        worker->streams[stream] = streams[stream][0];
    }
}

static void pass_stream(struct server *server, enum stream stream)
{
    char chunk[CHUNK_BYTES];
    ssize_t count = read(server->worker.streams[stream], chunk, sizeof chunk);
    if (count > 0)
        wire_put(&server->outbox, FRAME_STDOUT + stream, chunk, (size_t)count);
    else
        file_close(&server->worker.streams[stream]);
}

/* A command that outlives the run must not die of writing to a closed pipe. */
static void leave_reader(int *stream)
{
    if (*stream >= 0 && fork() == 0) {
        dup2(*stream, STDIN_FILENO);
        dup2(STDOUT_FILENO, STDERR_FILENO);
        closefrom(STDERR_FILENO + 1);
        setsid();
        execlp("cat", "cat", NULL);
        for (char chunk[CHUNK_BYTES]; read(STDIN_FILENO, chunk, sizeof chunk) > 0;)
            continue;
        _exit(EXIT_SUCCESS);
    }
    file_close(stream);
}

static void pass_last_output(struct server *server)
{
    int64_t deadline = clock_now() + LINGER_TIME;
    size_t limit = server->outbox.length + LINGER_BYTES;
    for (int64_t left = LINGER_TIME; left > 0 && server->outbox.length < limit;
         left = deadline - clock_now()) {
        struct pollfd sources[STREAMS];
        bool is_any_open = false;
        for (enum stream stream = 0; stream < STREAMS; stream++) {
            sources[stream] = (struct pollfd){server->worker.streams[stream], POLLIN, 0};
            is_any_open |= sources[stream].fd >= 0;
        }
        struct timespec span = clock_span(left);
        if (!is_any_open || ppoll(sources, STREAMS, &span, NULL) <= 0)
            return;
        for (enum stream stream = 0; stream < STREAMS; stream++)
            if (sources[stream].revents)
                pass_stream(server, stream);
    }
}

static void finish_worker(struct server *server)
{
    struct worker_process *worker = &server->worker;
    int status = 0;
    waitpid(worker->pid, &status, 0);
    file_close(&worker->socket);
    file_close(&worker->input);
    pass_last_output(server);
    for (enum stream stream = 0; stream < STREAMS; stream++)
        leave_reader(&worker->streams[stream]);
    if (!worker->verdict.length) {
        wire_add_number(&worker->verdict, false);
        wire_add_text(&worker->verdict,
                      arena_printf(&server->arena, "the runner has ended early: %s",
                                   WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "it failed"));
    }
    wire_put_buffer(&server->outbox, FRAME_DONE, &worker->verdict);
    buffer_free(&worker->inbox.bytes);
    buffer_free(&worker->unsent_input);
    worker->pid = 0;
}

static void pass_frames(struct server *server)
{
    struct worker_process *worker = &server->worker;
    bool is_open = inbox_fill(&worker->inbox, worker->socket);
    for (struct frame frame; inbox_take(&worker->inbox, &frame);) {
        if (frame.kind == FRAME_DONE)
            buffer_append(&worker->verdict, frame.next, frame_left(&frame));
        else
            wire_put(&server->outbox, frame.kind, frame.next, frame_left(&frame));
    }
    if (!is_open)
        finish_worker(server);
}

static void pass_input(struct worker_process *worker)
{
    struct buffer *unsent = &worker->unsent_input;
    ssize_t count = write(worker->input, unsent->bytes, unsent->length);
    if (count < 0 && errno != EAGAIN)
        file_close(&worker->input);
    if (count > 0) {
        unsent->length -= (size_t)count;
        memmove(unsent->bytes, unsent->bytes + count, unsent->length);
    }
}

/* Input is asked for a piece at a time, so that STOP never waits behind it. */
static void ask_for_input(struct server *server)
{
    struct worker_process *worker = &server->worker;
    if (!worker->pid || worker->input < 0 || worker->unsent_input.length || worker->wants_input ||
        worker->awaits_arming)
        return;
    worker->wants_input = true;
    wire_put(&server->outbox, FRAME_WANT_INPUT, NULL, 0);
}

static void steer_worker(struct worker_process *worker, struct frame *frame)
{
    if (frame->kind == FRAME_GO) {
        worker->awaits_arming = false;
        file_write_descriptor(worker->socket, "", 1);
    } else if (frame->kind == FRAME_STOP) {
        if (!frame_number(frame) || kill(-worker->pid, SIGINT) != 0)
            kill(worker->pid, SIGTERM);
    } else if (frame->kind == FRAME_INPUT && frame_left(frame)) {
        worker->wants_input = false;
        buffer_append(&worker->unsent_input, frame->next, frame_left(frame));
    } else if (frame->kind == FRAME_INPUT) {
        file_close(&worker->input);
    }
}

static bool take_requests(struct server *server)
{
    bool is_open = inbox_fill(&server->inbox, server->input);
    for (struct frame frame; inbox_take(&server->inbox, &frame);) {
        if (frame.kind == FRAME_TARGET)
            answer_target(server, &frame);
        else if (frame.kind == FRAME_ASK)
            answer_question(server, &frame);
        else if (frame.kind == FRAME_FETCH)
            answer_fetch(server, &frame);
        else if (server->worker.pid)
            steer_worker(&server->worker, &frame);
        else if (frame.kind == FRAME_RUN)
            start_worker(server, &frame);
    }
    return is_open;
}

static bool send_some(struct server *server)
{
    struct buffer *outbox = &server->outbox;
    ssize_t count = write(server->output, outbox->bytes + server->sent, outbox->length - server->sent);
    if (count < 0)
        return errno == EAGAIN;
    server->sent += (size_t)count;
    if (server->sent * 2 >= outbox->length) {
        outbox->length -= server->sent;
        memmove(outbox->bytes, outbox->bytes + server->sent, outbox->length);
        server->sent = 0;
    }
    return true;
}

/* Waits until something can be done or the time has come, and does the worker's part of it. */
static void pump(struct server *server, struct pollfd sources[SOURCES], int64_t due)
{
    struct worker_process *worker = &server->worker;
    bool listens = worker->pid && server->outbox.length - server->sent < FULL_OUTBOX;
    for (enum stream stream = 0; stream < STREAMS; stream++)
        sources[stream] = (struct pollfd){listens ? worker->streams[stream] : -1, POLLIN, 0};
    sources[SOURCE_INPUT] = (struct pollfd){server->input, POLLIN, 0};
    sources[SOURCE_OUTPUT] = (struct pollfd){server->outbox.length ? server->output : -1, POLLOUT, 0};
    sources[SOURCE_WORKER] = (struct pollfd){listens ? worker->socket : -1, POLLIN, 0};
    sources[SOURCE_WORKER_INPUT] =
        (struct pollfd){worker->unsent_input.length ? worker->input : -1, POLLOUT, 0};
    int64_t wait = due - clock_now();
    struct timespec span = clock_span(wait > 0 ? wait : 0);
    ppoll(sources, SOURCES, &span, NULL);
    for (enum stream stream = 0; stream < STREAMS; stream++)
        if (sources[stream].revents)
            pass_stream(server, stream);
    if (sources[SOURCE_WORKER_INPUT].revents)
        pass_input(worker);
    if (sources[SOURCE_WORKER].revents)
        pass_frames(server);
}

/* Returns when the connection has closed, or has been silent for too long during a run. */
static void serve(struct server *server)
{
    struct pollfd sources[SOURCES];
    int missed_beats = 0;
    for (int64_t beat_due = 0;;) {
        if (clock_now() >= beat_due) {
            missed_beats += server->worker.pid != 0;
            if (!server->outbox.length)
                wire_put(&server->outbox, FRAME_BEAT, NULL, 0);
            beat_due = clock_now() + server->patience / BEATS_PER_PATIENCE;
        }
        ask_for_input(server);
        pump(server, sources, beat_due);
        if ((sources[SOURCE_OUTPUT].revents && !send_some(server)) ||
            (sources[SOURCE_INPUT].revents && !take_requests(server)))
            return;
        if (sources[SOURCE_INPUT].revents)
            missed_beats = 0;
        else if (server->worker.pid && missed_beats > BEATS_PER_PATIENCE)
            return;
    }
}

/* If the worker has to be killed, its supervisor and the kernel still take the probes out. */
static void abandon_run(struct server *server)
{
    struct worker_process *worker = &server->worker;
    struct pollfd sources[SOURCES];
    file_close(&server->input);
    file_close(&server->output);
    if (!worker->pid)
        return;
    kill(worker->pid, SIGTERM);
    shutdown(worker->socket, SHUT_WR);
    for (int64_t due = clock_now() + PARTING_TIME; worker->pid;) {
        server->outbox.length = server->sent = 0;
        pump(server, sources, due);
        if (worker->pid && clock_now() >= due) {
            kill(worker->pid, SIGKILL);
            finish_worker(server);
        }
    }
}

/* A transport that is no network passes on what was set up for ssh. */
static void reset_signals(void)
{
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    prctl(PR_SET_PDEATHSIG, 0);
    for (int number = 1; number < NSIG; number++)
        signal(number, number == SIGPIPE || number == SIGHUP || number == SIGINT ? SIG_IGN : SIG_DFL);
    setsid();
}

static void remove_folder(struct arena *arena, const char *folder)
{
    DIR *stream = opendir(folder);
    if (!stream)
        return;
    for (const struct dirent *entry; (entry = readdir(stream));)
        unlink(arena_printf(arena, "%s/%s", folder, entry->d_name));
    closedir(stream);
    rmdir(folder);
}

int main(int argc, char **argv)
{
    static struct server server = {.patience = SECOND};
    if (!start_program())
        return EXIT_FAILURE;
    if (argc != 2 || strcmp(argv[1], "--serve") != 0 || !portable_program())
        fail("this program is only for tscript --remote to start");
    /* The folder holds nothing but this program and its libraries, which are all loaded by now. */
    remove_folder(&server.arena, portable_folder(&server.arena));
    reset_signals();
    server.input = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    server.output = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    int null = open("/dev/null", O_RDWR);
    if (null < 0 || access("/proc/self/status", R_OK) != 0)
        fail("the target needs /dev/null, and /proc mounted");
    dup2(null, STDIN_FILENO);
    dup2(null, STDOUT_FILENO);
    close(null);
    fcntl(server.output, F_SETFL, O_NONBLOCK);
    say_hello(&server);
    serve(&server);
    abandon_run(&server);
    return EXIT_SUCCESS;
}
