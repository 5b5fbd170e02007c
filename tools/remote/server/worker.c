/* The process that runs a bundle for the server. */
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "support/system/clock.h"
#include "support/system/file.h"
#include "tools/remote/server/server.h"

#define REPORT_INTERVAL (5 * MILLISECOND)
/* A reader close behind a writer takes its cache lines away, so small passes are spaced out. */
#define GATHERING_TIME (200 * MICROSECOND)

enum {
    BATCH_BYTES = 1 << 16
};

/* Sends records on in batches. */
struct forwarder {
    struct tap tap;
    int socket;
    struct buffer batch;
    uint64_t missed;
    size_t pass_bytes;
    int64_t report_due;
    bool has_drained;
};

static void send_frame(int socket, enum frame_kind kind, struct buffer *content)
{
    struct buffer frame = {0};
    wire_put_buffer(&frame, kind, content);
    file_write_descriptor(socket, frame.bytes, frame.length);
    buffer_free(&frame);
}

static void send_timed(const struct forwarder *forwarder, enum frame_kind kind, const void *bytes,
                       size_t size)
{
    struct buffer content = {0};
    wire_add_number(&content, clock_steady());
    buffer_append(&content, bytes, size);
    send_frame(forwarder->socket, kind, &content);
}

static void send_batch(struct forwarder *forwarder)
{
    if (forwarder->batch.length)
        send_timed(forwarder, FRAME_RECORDS, forwarder->batch.bytes, forwarder->batch.length);
    forwarder->batch.length = 0;
}

static void send_report(struct forwarder *forwarder)
{
    send_batch(forwarder);
    if (forwarder->has_drained)
        send_timed(forwarder, FRAME_DRAINED, &forwarder->missed, sizeof forwarder->missed);
    forwarder->report_due = clock_now() + REPORT_INTERVAL;
}

/* The target is held until the real tap has had its turn. */
static void on_armed(struct tap *tap, pid_t target)
{
    struct forwarder *forwarder = (struct forwarder *)tap;
    char go;
    send_batch(forwarder);
    send_timed(forwarder, FRAME_ARMED, &(int64_t){target}, sizeof(int64_t));
    TEMP_FAILURE_RETRY(read(forwarder->socket, &go, 1));
}

static bool on_record(struct tap *tap, uint32_t format, const uint64_t *values, uint64_t count)
{
    struct forwarder *forwarder = (struct forwarder *)tap;
    struct record head = {.words = (uint32_t)(count + RECORD_HEAD_WORDS),
                          .format = format + FORMAT_FIRST_OWN};
    buffer_append(&forwarder->batch, &head, sizeof head);
    buffer_append(&forwarder->batch, values, count * sizeof *values);
    forwarder->pass_bytes += head.words * sizeof *values;
    if (forwarder->batch.length >= BATCH_BYTES)
        send_batch(forwarder);
    return true;
}

static bool on_drained(struct tap *tap, uint64_t missed)
{
    struct forwarder *forwarder = (struct forwarder *)tap;
    forwarder->missed = missed;
    forwarder->has_drained = true;
    if (clock_now() >= forwarder->report_due)
        send_report(forwarder);
    if (forwarder->pass_bytes && forwarder->pass_bytes < BATCH_BYTES)
        clock_sleep(GATHERING_TIME);
    forwarder->pass_bytes = 0;
    return true;
}

static void on_notice(struct tap *tap, const char *bytes, size_t size)
{
    send_timed((struct forwarder *)tap, FRAME_NOTICE, bytes, size);
}

void worker_main(struct server *server, struct frame *request, int socket, int output)
{
    struct arena *arena = &server->arena;
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    signal(SIGPIPE, SIG_DFL);
    signal(SIGHUP, SIG_DFL);
    signal(SIGINT, SIG_DFL);
    setsid();

    struct forwarder forwarder = {.tap = {on_armed, on_record, on_drained, on_notice}, .socket = socket};
    struct buffer state = {0};
    int64_t flags = frame_number(request);
    struct run_options options = {.command = flags & RUN_HAS_COMMAND ? server->target.command : NULL,
                                  .tap = flags & RUN_HAS_TAP ? &forwarder.tap : NULL,
                                  .state = flags & RUN_EXPORTS_STATE ? &state : NULL,
                                  .output = flags & RUN_SEPARATES_OUTPUT ? output : STDOUT_FILENO,
                                  .verbose = flags & RUN_IS_VERBOSE,
                                  .quiet = flags & RUN_IS_QUIET,
                                  .writes_json = flags & RUN_WRITES_JSON,
                                  .hides_errors = flags & RUN_HIDES_ERRORS};
    options.duration = frame_number(request);
    options.on_full = (enum on_full)frame_number(request);
    take_processes(arena, request, &options);
    for (int64_t count = frame_number(request); count > 0; count--)
        vector_push(arena, &options.settings, frame_text(request));

    struct bundle bundle;
    struct problem problem = {""};
    bool ok = bundle_decode(arena, arena_copy(arena, request->next, frame_left(request)), frame_left(request),
                            &bundle, &problem) &&
              runtime_run(&bundle, &options, &problem);
    send_report(&forwarder);
    if (state.length)
        send_frame(socket, FRAME_STATE, &state);
    struct buffer verdict = {0};
    wire_add_number(&verdict, ok);
    wire_add_text(&verdict, ok ? "" : problem.text);
    send_frame(socket, FRAME_DONE, &verdict);
    _exit(EXIT_SUCCESS);
}
