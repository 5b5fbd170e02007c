#include "tools/record/output/outlet.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

#include "arch/order.h"
#include "support/report.h"
#include "support/system/file.h"
#include "tools/record/output/chunks.h"
#include "tools/record/output/memory.h"
#include "tools/tracef/announce.h"
#include "trace/folders.h"

static bool pass_event(struct sink *sink, const struct event *event)
{
    struct outlet *outlet = (struct outlet *)sink;
    outlet->last_time = event->time;
    return outlet->writer->event(outlet->writer, event);
}

static void pass_loss(struct sink *sink, uint64_t count)
{
    struct sink *writer = ((struct outlet *)sink)->writer;
    writer->loss(writer, count);
}

/* The kernel's traces are numbered in their order, by which `top` follows them. */
static void choose_folder(struct outlet *outlet)
{
    struct arena arena = {0};
    const char *output = outlet->recording->output;
    const char *stem = arena_printf(&arena, "%s/%s", output, outlet->stem);
    const char *path = outlet->domain == DOMAIN_KERNEL
                           ? folder_numbered(&arena, stem, folder_kernel_runs(output).last + 1)
                           : folder_unused(&arena, stem);
    snprintf(outlet->mailbox->folder, sizeof outlet->mailbox->folder, "%s", path + strlen(output) + 1);
    snprintf(outlet->path, sizeof outlet->path, "%s", path);
    arena_free(&arena);
}

static void open_trace(struct outlet *outlet)
{
    outlet->counted = 0;
    outlet->writer = ctf_writer_open(
        outlet->source, (const char *[DOMAINS]){outlet->path, outlet->path},
        (struct ctf_layout){outlet->recording->settings.channels[outlet->domain].files, outlet->last_time});
}

static void count_bytes(struct outlet *outlet)
{
    uint64_t bytes = ctf_writer_bytes(outlet->writer);
    FETCH_AND_ADD(outlet->tally->chunk_bytes, bytes - outlet->counted);
    outlet->counted = bytes;
}

static void close_writer(struct outlet *outlet)
{
    struct ctf_totals totals;
    struct problem problem;
    if (!(outlet->ring.head ? flight_writer_close : ctf_writer_close)(outlet->writer, &totals, &problem)) {
        report_error("%s", problem.text);
        outlet->has_failed = true;
    }
    outlet->totals.written += totals.written;
    outlet->totals.lost += totals.lost;
}

/* If the recorder has stopped waiting for this, the trace stays for the next rotation to take. */
static bool rotate(struct outlet *outlet)
{
    struct arena arena = {0};
    close_writer(outlet);
    if (!chunks_move(&arena, outlet->recording->output, outlet->mailbox->folder))
        choose_folder(outlet);
    arena_free(&arena);
    open_trace(outlet);
    return outlet->writer->tick(outlet->writer);
}

/* An order covers the events from before it was given, so a whole pass must come in between. */
static bool obey(struct outlet *outlet)
{
    struct mailbox *mailbox = outlet->mailbox;
    uint64_t given = LOAD_ACQUIRE(mailbox->given);
    bool is_due =
        given != mailbox->done && given == outlet->seen && outlet->source->progress >= mailbox->time;
    outlet->seen = given;
    if (!is_due)
        return true;
    bool ok = mailbox->kind != ORDER_ROTATE || rotate(outlet);
    STORE_RELEASE(mailbox->done, given);
    return ok;
}

static bool tick(struct sink *sink)
{
    struct outlet *outlet = (struct outlet *)sink;
    bool ok = outlet->writer->tick(outlet->writer);
    if (ok && outlet->ready >= 0)
        send(outlet->ready, &(char){ANNOUNCE_ACCEPTED}, 1, MSG_NOSIGNAL);
    file_close(&outlet->ready);
    if (!outlet->ring.head)
        count_bytes(outlet);
    return ok && obey(outlet);
}

bool outlet_open(struct outlet *outlet)
{
    const struct recording *recording = outlet->recording;
    outlet->sink = (struct sink){pass_event, pass_loss, tick};
    outlet->ring.descriptor = -1;
    if (!recording->settings.flight.is_on) {
        choose_folder(outlet);
        open_trace(outlet);
    } else if (flight_memory_open(outlet->store, recording->name, outlet->domain, &outlet->ring)) {
        outlet->writer = flight_writer_open(outlet->source, outlet->domain, &outlet->ring, outlet->stem);
    } else {
        report_error("the flight recorder's memory has gone (%s); stop %s, and start it again",
                     strerror(errno), recording->name);
    }
    return outlet->writer;
}

bool outlet_close(struct outlet *outlet)
{
    close_writer(outlet);
    flight_ring_close(&outlet->ring);
    return !outlet->has_failed;
}
