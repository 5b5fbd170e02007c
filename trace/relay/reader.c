#include "trace/relay/reader.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/report.h"
#include "support/system/clock.h"
#include "support/system/file.h"
#include "support/system/interrupt.h"
#include "trace/relay/records.h"
#include "trace/relay/viewer.h"

#define WAIT_TIME (10 * MILLISECOND)

enum {
    SILENT_SECONDS = 20,
    READ_BYTES = 1 << 16,
    KEPT_MEBIBYTES = 256,
};

struct relay {
    struct event_source source;
    struct relay_address address;
    const char *session; /* its address, once the viewer is attached */
    pid_t viewer;
    int input;
    struct buffer records;
    size_t noted; /* so many bytes of them are whole, and have been looked at */
    /* Silence is counted in waits and not by the clock, so that a pause of this process is none. */
    int64_t empty_waits;
    bool has_ended, is_destroyed;
    struct problem problem; /* empty unless it has failed */
    struct field_value values[MAX_READ_VALUES];
};

/* False unless a whole record is at `*at`, which it then moves on. */
static bool take_record(const struct relay *relay, size_t *at, struct record_head *head, const char **bytes)
{
    size_t left = relay->records.length - *at;
    if (left < sizeof *head)
        return false;
    memcpy(head, relay->records.bytes + *at, sizeof *head);
    if (left - sizeof *head < head->size)
        return false;
    *bytes = relay->records.bytes + *at + sizeof *head;
    *at += sizeof *head + head->size;
    return true;
}

static void note_trace(struct event_source *source, const char *next, const char *end)
{
    source->host = arena_printf(&source->arena, "%s", record_take_text(&next));
    source->release = arena_printf(&source->arena, "%s", record_take_text(&next));
    source->clock_offset = record_take_number(&next);
    while (next < end)
        record_take_type(&next, source);
}

/* Takes in what must be known before the events are played. */
static void note_records(struct relay *relay)
{
    struct event_source *source = &relay->source;
    struct record_head head;
    for (const char *bytes; take_record(relay, &relay->noted, &head, &bytes);) {
        if (head.kind == RECORD_ATTACHED) {
            relay->session = arena_printf(&source->arena, "%s", bytes);
        } else if (head.kind == RECORD_TRACE) {
            note_trace(source, bytes, bytes + head.size);
        } else if ((head.kind == RECORD_EVENT || head.kind == RECORD_TIME) && !source->start) {
            source->start = record_take_number(&bytes);
        } else if (head.kind == RECORD_END) {
            relay->has_ended = true;
            relay->is_destroyed = !*bytes;
            problem_describe(&relay->problem, "%s", bytes);
        }
    }
}

static void stop_viewer(struct relay *relay)
{
    if (relay->viewer > 0) {
        kill(relay->viewer, SIGKILL);
        TEMP_FAILURE_RETRY(waitpid(relay->viewer, NULL, 0));
    }
    relay->viewer = 0;
}

/* Waits a moment for more records. After a signal, those that the viewer has sent are still read. */
static void receive(struct relay *relay)
{
    if (interrupt_has_come())
        stop_viewer(relay);
    if (relay->viewer && !interrupt_wait(relay->input, WAIT_TIME)) {
        relay->has_ended = ++relay->empty_waits >= SILENT_SECONDS * SECOND / WAIT_TIME;
        if (relay->has_ended)
            problem_describe(&relay->problem, "the relay daemon at %s has not answered for %d seconds",
                             relay->address.relay, SILENT_SECONDS);
        return;
    }
    char bytes[READ_BYTES];
    ssize_t count = TEMP_FAILURE_RETRY(read(relay->input, bytes, sizeof bytes));
    relay->empty_waits = 0;
    relay->has_ended = count <= 0;
    if (count > 0)
        buffer_append(&relay->records, bytes, (size_t)count);
    else if (relay->viewer)
        problem_describe(&relay->problem, "libbabeltrace2 crashed on what the relay daemon at %s sent",
                         relay->address.relay);
    note_records(relay);
}

/* False if the sink has had enough. */
static bool deliver(struct relay *relay, struct sink *sink)
{
    struct event_source *source = &relay->source;
    struct record_head head;
    size_t at = 0;
    for (const char *bytes; take_record(relay, &at, &head, &bytes);) {
        if (head.kind == RECORD_EVENT && sink->event) {
            struct event event = record_take_event(&bytes, source, relay->values);
            source->progress = event.time;
            if (!sink->event(sink, &event))
                return false;
        } else if (head.kind == RECORD_TIME) {
            source->progress = record_take_number(&bytes);
        } else if (head.kind == RECORD_LOSS && sink->loss) {
            sink->loss(sink, (uint64_t)record_take_number(&bytes));
        } else if (head.kind == RECORD_OUTPUT || head.kind == RECORD_WARNING) {
            fwrite(bytes, 1, head.size, head.kind == RECORD_OUTPUT ? stdout : stderr);
        }
    }
    relay->records.length -= at;
    relay->noted = 0;
    memmove(relay->records.bytes, relay->records.bytes + at, relay->records.length);
    return !sink->tick || sink->tick(sink);
}

static bool play(struct event_source *source, struct sink *sink, struct problem *problem)
{
    struct relay *relay = (struct relay *)source;
    bool goes_on;
    while ((goes_on = deliver(relay, sink)) && !relay->has_ended)
        receive(relay);
    stop_viewer(relay);
    if (goes_on && relay->is_destroyed)
        report_note("the session %s was destroyed", relay->session);
    *problem = relay->problem;
    return !goes_on || !problem->text[0];
}

static void release(struct event_source *source)
{
    struct relay *relay = (struct relay *)source;
    stop_viewer(relay);
    file_close(&relay->input);
    buffer_free(&relay->records);
}

static bool attach(struct relay *relay, const char *address, enum viewer_task task, struct problem *problem)
{
    if (!relay_parse_address(&relay->source.arena, address, &relay->address, problem))
        return false;
    interrupt_watch(NULL);
    relay->viewer = viewer_start(&relay->address, task, &relay->input);
    if (relay->viewer < 0)
        return problem_set(problem, "cannot start a process to read '%s': %s", address, strerror(errno));
    while (!relay->session && !relay->has_ended)
        receive(relay);
    if (!relay->session && relay->problem.text[0])
        return problem_set(problem, "%s", relay->problem.text);
    if (!relay->session)
        return problem_set(problem, "interrupted before the relay daemon at %s answered",
                           relay->address.relay);
    if (!relay->address.session)
        report_note("reading %s", relay->session);
    return true;
}

static struct event_source *open_for(const char *address, enum viewer_task task, struct problem *problem)
{
    struct relay *relay = (struct relay *)events_create(sizeof *relay);
    relay->source.is_relayed = true;
    relay->source.play = play;
    relay->source.release_resources = release;
    relay->input = -1;
    if (attach(relay, address, task, problem))
        return &relay->source;
    events_close(&relay->source);
    return NULL;
}

struct event_source *relay_open(const char *address, struct problem *problem)
{
    return open_for(address, VIEWER_SENDS_EVENTS, problem);
}

bool relay_await(struct event_source *source, size_t type_count, struct problem *problem)
{
    struct relay *relay = (struct relay *)source;
    while (!source->start || source->types.count < type_count) {
        if (relay->is_destroyed)
            return problem_set(problem, "the session %s was destroyed", relay->session);
        if (relay->has_ended)
            return problem_set(problem, "%s", relay->problem.text[0] ? relay->problem.text : "interrupted");
        if (relay->records.length > KEPT_MEBIBYTES * MEBIBYTE)
            return problem_set(problem, "%d MiB of other events have come, and no more can be kept",
                               KEPT_MEBIBYTES);
        receive(relay);
    }
    return true;
}

static bool flush_output(struct sink *sink)
{
    (void)sink;
    return fflush(stdout) == 0 && !ferror(stdout);
}

bool relay_view(const char *address, struct problem *problem)
{
    struct event_source *source = open_for(address, VIEWER_SENDS_TEXT, problem);
    if (!source)
        return false;
    /* As for a stored trace, a reader that has had enough is no error. */
    signal(SIGPIPE, SIG_DFL);
    bool ok = play(source, &(struct sink){.tick = flush_output}, problem);
    events_close(source);
    return ok;
}
