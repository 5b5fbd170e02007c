#include "trace/flight/writer.h"

#include <stdio.h>
#include <stdlib.h>
#include <zlib.h>

#include "trace/ctf/encoding.h"
#include "trace/ctf/metadata.h"
#include "trace/flight/records.h"

enum {
    BATCH_BYTES = 32 << 10,
    DESCRIPTIONS_PER_TURN = 8,
};

struct writer {
    struct sink sink;
    const struct event_source *source;
    enum domain domain;
    struct flight_ring *ring;
    struct flight_description *description;
    size_t described;      /* so many types are in it */
    uint64_t described_at; /* the ring's position when it was last appended */
    bool is_too_large;     /* for the ring, so no event can be kept */
    struct flight_batch *batch;
    size_t room;      /* in the batch, beyond its size */
    uint64_t batched; /* events */
    struct ctf_totals totals;
};

/* A snapshot gives each trace a UUID of its own. */
static void renew_description(struct writer *writer)
{
    struct buffer text = {0};
    ctf_describe(&text, writer->source, writer->domain, (const uint8_t[UUID_BYTES]){0});
    uLongf size = compressBound(text.length);
    struct flight_description *description = writer->description =
        memory_resize(writer->description, sizeof *description + size);
    writer->is_too_large =
        compress((Bytef *)(description + 1), &size, (const Bytef *)text.bytes, text.length) != Z_OK ||
        size > writer->ring->capacity / 4;
    description->record.size = (uint32_t)(sizeof *description + size);
    description->clock_offset = writer->source->clock_offset;
    description->text_size = text.length;
    writer->described = writer->source->types.count;
    buffer_free(&text);
}

static bool describe(struct writer *writer)
{
    uint64_t position = flight_ring_position(writer->ring);
    if (!writer->description->text_size || writer->described != writer->source->types.count)
        renew_description(writer);
    else if (position - writer->described_at < writer->ring->capacity / DESCRIPTIONS_PER_TURN)
        return !writer->is_too_large;
    if (writer->is_too_large)
        return false;
    flight_ring_append(writer->ring, &writer->description->record);
    writer->described_at = position + writer->description->record.size;
    return true;
}

static bool flush(struct sink *sink)
{
    struct writer *writer = (struct writer *)sink;
    struct flight_batch *batch = writer->batch;
    if (!writer->batched && !batch->lost)
        return true;
    if (!batch->time)
        batch->time = (uint64_t)(writer->source->start - writer->source->clock_offset);
    if (describe(writer)) {
        flight_ring_append(writer->ring, &batch->record);
        writer->totals.written += writer->batched;
    } else {
        writer->totals.lost += writer->batched;
    }
    writer->totals.lost += batch->lost;
    writer->batched = batch->lost = 0;
    batch->record.size = sizeof *batch;
    writer->room = BATCH_BYTES;
    return true;
}

static void count_loss(struct sink *sink, uint64_t count)
{
    ((struct writer *)sink)->batch->lost += count;
    flush(sink);
}

static bool make_room(struct writer *writer, size_t size)
{
    flush(&writer->sink);
    if (size <= writer->room)
        return true;
    if (sizeof *writer->batch + size > flight_ring_largest_record(writer->ring))
        return false;
    writer->batch = memory_resize(writer->batch, sizeof *writer->batch + size + sizeof(uint64_t));
    writer->room = size;
    return true;
}

static bool keep_event(struct sink *sink, const struct event *event)
{
    struct writer *writer = (struct writer *)sink;
    uint32_t own_size = (uint32_t)ctf_event_size(event);
    uint32_t size = (uint32_t)sizeof(struct flight_event) + own_size;
    if (event->type->number >= CTF_MAX_TYPES || (size > writer->room && !make_room(writer, size))) {
        count_loss(sink, 1);
        return true;
    }
    struct flight_batch *batch = writer->batch;
    struct flight_event *head = (struct flight_event *)((char *)batch + batch->record.size);
    *head = (struct flight_event){own_size, (uint16_t)event->cpu};
    batch->time = (uint64_t)(event->time - writer->source->clock_offset);
    batch->record.size += size;
    writer->room -= size;
    writer->batched++;
    ctf_event_encode((char *)(head + 1), event, batch->time);
    return true;
}

struct sink *flight_writer_open(const struct event_source *source, enum domain domain,
                                struct flight_ring *ring, const char *folder)
{
    struct writer *writer = arena_new(NULL, struct writer);
    *writer =
        (struct writer){.sink = {keep_event, count_loss, flush},
                        .source = source,
                        .domain = domain,
                        .ring = ring,
                        .description = arena_new(NULL, struct flight_description),
                        .batch = arena_alloc(NULL, sizeof *writer->batch + BATCH_BYTES + sizeof(uint64_t)),
                        .room = BATCH_BYTES};
    uint64_t number = flight_ring_new_writer(ring);
    writer->description->record = (struct flight_record){0, FLIGHT_DESCRIPTION, number};
    writer->batch->record = (struct flight_record){sizeof *writer->batch, FLIGHT_BATCH, number};
    snprintf(writer->description->folder, sizeof writer->description->folder, "%s", folder);
    return &writer->sink;
}

bool flight_writer_close(struct sink *sink, struct ctf_totals *totals, struct problem *problem)
{
    struct writer *writer = (struct writer *)sink;
    flush(sink);
    *totals = writer->totals;
    bool ok = !writer->is_too_large ||
              problem_set(problem, "the flight recorder's memory is too small for so many kinds of event; "
                                   "give 'enable-channel' a larger --subbuf-size");
    free(writer->description);
    free(writer->batch);
    free(writer);
    return ok;
}
