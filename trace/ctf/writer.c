#include "trace/ctf/writer.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "support/system/clock.h"
#include "support/system/file.h"
#include "trace/ctf/encoding.h"
#include "trace/ctf/metadata.h"
#include "trace/ctf/stream.h"
#include "trace/ctf/watermark.h"
#include "trace/folders.h"

#define FLUSH_PERIOD (50 * MILLISECOND)

struct trace {
    const char *folder;
    uint8_t uuid[UUID_BYTES];
    bool is_begun;
    size_t declared; /* the metadata has those of the source's first so many types that belong here */
    VECTOR(struct ctf_stream *) streams; /* by CPU */
    struct ctf_stream *last_used;        /* which takes the count of losses */
};

struct writer {
    struct sink sink;
    struct arena arena;
    const struct event_source *source;
    struct ctf_layout layout;
    struct trace traces[DOMAINS];
    enum domain last_domain;
    int watermark; /* the file for those who follow the kernel's events, or -1 */
    int64_t flush_time, retry_time;
    uint64_t offered, lost, bytes;
    int error;
    const char *failed_folder;
};

static void note_failure(struct writer *writer, const struct trace *trace, int error)
{
    writer->error = error;
    writer->failed_folder = trace->folder;
    writer->retry_time = clock_now() + SECOND;
}

static struct ctf_stream *open_stream(struct writer *writer, struct trace *trace, uint32_t cpu)
{
    vector_reach(&writer->arena, &trace->streams, cpu);
    if (!trace->streams.items[cpu]) {
        struct ctf_stream *stream = trace->streams.items[cpu] = arena_new(&writer->arena, struct ctf_stream);
        int64_t start = writer->layout.start ? writer->layout.start : writer->source->start;
        ctf_stream_open(stream, arena_printf(&writer->arena, "%s/channel0_%" PRIu32, trace->folder, cpu),
                        trace->uuid, cpu, (uint64_t)(start - writer->source->clock_offset),
                        writer->layout.files);
    }
    struct ctf_stream *stream = trace->streams.items[cpu];
    if (stream->descriptor >= 0)
        trace->last_used = stream;
    return stream;
}

/* The draft is hidden, as readers would take it for a stream. */
static bool declare_types(struct writer *writer, enum domain domain)
{
    struct trace *trace = &writer->traces[domain];
    if (writer->error && clock_now() < writer->retry_time)
        return false;
    struct buffer text = {0};
    ctf_describe(&text, writer->source, domain, trace->uuid);
    char *draft = arena_printf(NULL, "%s/.metadata", trace->folder);
    char *path = arena_printf(NULL, "%s/metadata", trace->folder);
    bool ok = !text.length ||
              (make_folders(trace->folder) && file_replace_privately(draft, text.bytes, text.length));
    if (ok && text.length) {
        open_stream(writer, trace, 0);
        if (domain == DOMAIN_KERNEL && writer->watermark < 0)
            writer->watermark = watermark_begin(trace->folder);
        ok = rename(draft, path) == 0;
    }
    trace->is_begun |= ok;
    if (ok)
        trace->declared =
            writer->source->types.count < CTF_MAX_TYPES ? writer->source->types.count : CTF_MAX_TYPES;
    else
        note_failure(writer, trace, errno);
    free(draft);
    free(path);
    buffer_free(&text);
    return ok;
}

static void count_loss(struct sink *sink, uint64_t count)
{
    struct writer *writer = (struct writer *)sink;
    for (enum domain turn = 0; turn < DOMAINS; turn++) {
        struct ctf_stream *stream = writer->traces[(writer->last_domain + turn) % DOMAINS].last_used;
        if (stream) {
            ctf_stream_count_loss(stream, count);
            break;
        }
    }
    writer->offered += count;
    writer->lost += count;
}

/* NULL if the event's type cannot be declared. */
static inline struct ctf_stream *stream_for(struct writer *writer, const struct event *event)
{
    const struct event_type *type = event->type;
    struct trace *trace = &writer->traces[writer->last_domain = type->domain];
    if (type->number >= trace->declared &&
        (type->number >= CTF_MAX_TYPES || !declare_types(writer, type->domain)))
        return NULL;
    return trace->last_used && trace->last_used->head.cpu_id == event->cpu
               ? trace->last_used
               : open_stream(writer, trace, event->cpu);
}

static bool write_event(struct sink *sink, const struct event *event)
{
    struct writer *writer = (struct writer *)sink;
    uint64_t time = (uint64_t)(event->time - writer->source->clock_offset);
    size_t size = ctf_event_size(event);
    struct ctf_stream *stream = stream_for(writer, event);
    char *next = stream ? ctf_stream_add(stream, size, time) : NULL;
    if (!next) {
        count_loss(sink, 1);
        return writer->traces[writer->last_domain].last_used;
    }
    writer->offered++;
    writer->bytes += size;
    ctf_event_encode(next, event, time);
    return true;
}

static bool tick(struct sink *sink)
{
    struct writer *writer = (struct writer *)sink;
    int64_t now = clock_now();
    if (now < writer->flush_time)
        return true;
    writer->flush_time = now + FLUSH_PERIOD;
    bool has_stream = false;
    for (enum domain domain = 0; domain < DOMAINS; domain++) {
        struct trace *trace = &writer->traces[domain];
        if (!trace->is_begun)
            declare_types(writer, domain);
        has_stream |= trace->last_used != NULL;
        vector_each(stream, &trace->streams)
            if (*stream)
                ctf_stream_flush(*stream);
    }
    watermark_write(writer->watermark, writer->source->progress);
    return has_stream || !writer->error;
}

struct sink *ctf_writer_open(const struct event_source *source, const char *const folders[DOMAINS],
                             struct ctf_layout layout)
{
    struct writer *writer = arena_new(NULL, struct writer);
    *writer = (struct writer){
        .sink = {write_event, count_loss, tick}, .source = source, .layout = layout, .watermark = -1};
    for (enum domain domain = 0; domain < DOMAINS; domain++) {
        writer->traces[domain].folder = folders[domain];
        arc4random_buf(writer->traces[domain].uuid, UUID_BYTES);
    }
    return &writer->sink;
}

uint64_t ctf_writer_bytes(const struct sink *sink)
{
    return ((const struct writer *)sink)->bytes;
}

bool ctf_writer_close(struct sink *sink, struct ctf_totals *totals, struct problem *problem)
{
    struct writer *writer = (struct writer *)sink;
    uint64_t in_trace = 0;
    for (struct trace *trace = writer->traces; trace < writer->traces + DOMAINS; trace++) {
        vector_each(stream, &trace->streams) {
            if (!*stream)
                continue;
            ctf_stream_close(*stream);
            in_trace += (*stream)->head.events_discarded;
            if ((*stream)->error)
                note_failure(writer, trace, (*stream)->error);
        }
    }
    watermark_end(writer->traces[DOMAIN_KERNEL].folder, &writer->watermark);
    totals->lost = in_trace > writer->lost ? in_trace : writer->lost;
    totals->written = writer->offered - totals->lost;
    bool ok = !writer->error || problem_set(problem, "cannot write all of the trace '%s': %s",
                                            writer->failed_folder, strerror(writer->error));
    arena_free(&writer->arena);
    free(writer);
    return ok;
}
