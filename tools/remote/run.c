/* A run on a host, seen from here: output is passed on, and records go to the tap. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "runtime/control/output.h"
#include "support/printable.h"
#include "support/report.h"
#include "support/system/clock.h"
#include "support/system/file.h"
#include "support/system/interrupt.h"
#include "support/system/thread.h"
#include "tools/remote/client.h"

#define LOOK_INTERVAL (100 * MILLISECOND)

enum {
    INPUT_BYTES = 1 << 14
};

struct run {
    struct client *client;
    const struct bundle *bundle;
    const struct run_options *options;
    struct output output; /* for the records that a tap declines */
    uint64_t *record;
    int finished;     /* wakes the second thread */
    bool is_stopping; /* either thread may set it */
    bool owes_input, is_armed;
};

static void stop(struct run *run)
{
    struct problem ignored;
    struct buffer content = {0};
    if (__atomic_exchange_n(&run->is_stopping, true, __ATOMIC_SEQ_CST))
        return;
    wire_add_number(&content, interrupt_was_sigint());
    client_send(run->client, FRAME_STOP, &content, &ignored);
}

/* The first thread may be held up for good, as by a pager. The host must not take that for a lost
 * connection, and Ctrl-C must still stop its probes. */
static void *keep_in_touch(void *argument)
{
    struct run *run = argument;
    struct problem ignored;
    struct timespec span = clock_span(LOOK_INTERVAL);
    for (int64_t due = 0; ppoll(&(struct pollfd){run->finished, POLLIN, 0}, 1, &span, NULL) <= 0;) {
        if (interrupt_has_come())
            stop(run);
        if (clock_now() < due)
            continue;
        due = clock_now() + run->client->transport->patience / BEATS_PER_PATIENCE;
        client_send(run->client, FRAME_BEAT, NULL, &ignored);
    }
    return NULL;
}

static bool start(struct run *run, struct problem *problem)
{
    const struct run_options *options = run->options;
    struct buffer content = {0};
    wire_add_number(&content,
                    (options->command ? RUN_HAS_COMMAND : 0) | (options->verbose ? RUN_IS_VERBOSE : 0) |
                        (options->quiet ? RUN_IS_QUIET : 0) | (options->writes_json ? RUN_WRITES_JSON : 0) |
                        (options->hides_errors ? RUN_HIDES_ERRORS : 0) | (options->tap ? RUN_HAS_TAP : 0) |
                        (options->state ? RUN_EXPORTS_STATE : 0) |
                        (options->output != STDOUT_FILENO ? RUN_SEPARATES_OUTPUT : 0));
    wire_add_number(&content, options->duration);
    wire_add_number(&content, options->on_full);
    client_add_processes(&content, options);
    wire_add_number(&content, (int64_t)options->settings.count);
    vector_each(setting, &options->settings)
        wire_add_text(&content, *setting);
    struct buffer file = {0};
    bundle_encode(run->bundle, &file);
    buffer_append(&content, file.bytes, file.length);
    buffer_free(&file);
    return client_send(run->client, FRAME_RUN, &content, problem);
}

/* A tap's owner may want the keyboard itself. */
static bool takes_input(const struct run *run)
{
    if (bundle_has_probe(run->bundle, PROBE_CHANNEL))
        return true;
    return run->options->command && !(run->options->tap && isatty(STDIN_FILENO));
}

/* Reading the terminal would stop a job in the background. */
static bool may_read_input(void)
{
    pid_t foreground = tcgetpgrp(STDIN_FILENO);
    return foreground < 0 || foreground == getpgrp();
}

static bool send_input(struct run *run, struct problem *problem)
{
    struct buffer content = {0};
    char chunk[INPUT_BYTES];
    ssize_t count = takes_input(run) ? read(STDIN_FILENO, chunk, sizeof chunk) : 0;
    if (count < 0 && (errno == EINTR || errno == EAGAIN))
        return true;
    if (count > 0)
        buffer_append(&content, chunk, (size_t)count);
    run->owes_input = false;
    return client_send(run->client, FRAME_INPUT, &content, problem);
}

static void take_time(struct run *run, struct frame *frame)
{
    struct host *host = &run->client->host;
    int64_t time = frame_number(frame);
    if (time > host->time && time < INT64_MAX / 4)
        host->time = time;
}

/* Only the script's own formats are let through. Another would be a command for the shell. */
static bool take_records(struct run *run, struct frame *frame)
{
    while (frame_left(frame)) {
        struct record head;
        if (frame_left(frame) < sizeof head)
            return false;
        memcpy(&head, frame->next, sizeof head);
        size_t size = head.words * sizeof(uint64_t);
        if (size < sizeof head || head.words > RING_WORDS || size > frame_left(frame) ||
            head.format < FORMAT_FIRST_OWN)
            return false;
        output_record(&run->output, memcpy(run->record, frame->next, size), head.words);
        frame->next += size;
    }
    output_flush(&run->output);
    return true;
}

static bool take_for_tap(struct run *run, struct frame *frame, struct problem *problem)
{
    struct tap *tap = run->options->tap;
    if (!tap || (frame->kind == FRAME_ARMED && run->is_armed))
        return client_is_confused(run->client, problem);
    take_time(run, frame);
    if (frame->kind == FRAME_RECORDS)
        return take_records(run, frame) || client_is_confused(run->client, problem);
    if (frame->kind == FRAME_NOTICE) {
        if (tap->notice)
            tap->notice(tap, frame->next, frame_left(frame));
        return true;
    }
    int64_t number = frame_number(frame);
    if (frame->kind == FRAME_DRAINED) {
        if (!tap->drained(tap, (uint64_t)number))
            stop(run);
        return true;
    }
    run->is_armed = true;
    tap->armed(tap, (pid_t)(number & (PID_LIMIT - 1)));
    return client_send(run->client, FRAME_GO, NULL, problem);
}

/* Without -o, the script's output is mixed with the command's. */
static void take_output(struct run *run, const struct frame *frame)
{
    bool is_scripts =
        frame->kind == FRAME_OUTPUT || (frame->kind == FRAME_STDOUT && run->options->output == STDOUT_FILENO);
    if (is_scripts)
        output_pass_on(&run->output, frame->next, frame_left(frame));
    else
        client_relay(frame);
}

static bool take(struct run *run, struct frame *frame, struct problem *problem)
{
    switch (frame->kind) {
    case FRAME_BEAT:
        return true;
    case FRAME_STDOUT:
    case FRAME_STDERR:
    case FRAME_OUTPUT:
        take_output(run, frame);
        return true;
    case FRAME_WANT_INPUT:
        run->owes_input = true;
        return takes_input(run) || send_input(run, problem);
    case FRAME_ARMED:
    case FRAME_RECORDS:
    case FRAME_NOTICE:
    case FRAME_DRAINED:
        return take_for_tap(run, frame, problem);
    case FRAME_STATE:
        if (!run->options->state || run->options->state->length)
            return client_is_confused(run->client, problem);
        buffer_append(run->options->state, frame->next, frame_left(frame));
        return true;
    default:
        return client_is_confused(run->client, problem);
    }
}

static bool follow(struct run *run, struct problem *problem)
{
    struct frame frame;
    for (;;) {
        if (interrupt_has_come() || run->output.error)
            stop(run);
        /* A signal may have asked for another file. */
        output_flush(&run->output);
        struct pollfd input = {run->owes_input && may_read_input() ? STDIN_FILENO : -1, POLLIN, 0};
        if (!client_receive(run->client, &frame, &input, problem))
            return false;
        if (frame.kind == FRAME_DONE)
            break;
        if (!take(run, &frame, problem) || (input.revents && !send_input(run, problem)))
            return false;
    }
    bool ok = frame_number(&frame);
    const struct transport *transport = run->client->transport;
    const char *text = printable_text(transport->arena, frame_text(&frame));
    problem_describe(problem, "%s%s", text,
                     !transport->is_root && strstr(text, "root") ? "; --remote-sudo becomes root on the host"
                                                                 : "");
    /* A reader that has seen enough, as `head` does, is no failure. */
    if (ok && run->output.error && run->output.error != EPIPE)
        return problem_set(problem, "cannot write the output: %s", strerror(run->output.error));
    return ok;
}

bool client_run(struct host *host, const struct bundle *bundle, const struct run_options *options,
                struct problem *problem)
{
    struct run run = {.client = (struct client *)host,
                      .bundle = bundle,
                      .options = options,
                      .finished = eventfd(0, EFD_CLOEXEC)};
    if (!start(&run, problem)) {
        file_close(&run.finished);
        return false;
    }
    if (bundle->needs & NEEDS_NEW_FILES && options->output != STDOUT_FILENO)
        report_warning("switch_file() does nothing on a host; -S and SIGUSR2 switch the file here");
    interrupt_watch(NULL);
    pthread_t thread;
    bool has_thread = run.finished >= 0 && thread_start(&thread, keep_in_touch, &run);

    run.record = arena_array(NULL, uint64_t, RING_WORDS);
    output_open(&run.output, bundle, options);
    bool ok = has_thread ? follow(&run, problem) : problem_set(problem, "cannot start a second thread");
    output_finish(&run.output);
    output_close(&run.output);
    free(run.record);
    if (has_thread) {
        eventfd_write(run.finished, 1);
        pthread_join(thread, NULL);
    }
    file_close(&run.finished);
    return ok;
}
