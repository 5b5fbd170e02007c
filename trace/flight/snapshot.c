/* The same code measures a snapshot and writes it, so a limit on its size is exact. Nobody reads the files
 * before they are complete, so packets are simply appended, with no padding. */
#include "trace/flight/snapshot.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <zlib.h>

#include "support/system/file.h"
#include "trace/ctf/encoding.h"
#include "trace/ctf/stream.h"
#include "trace/flight/records.h"
#include "trace/folders.h"
#include "trace/number_map.h"

enum {
    PACKET_BYTES = 256 << 10,
    MOST_METADATA_BYTES = 256 << 20,
};

/* What the rings have of one writer. Records lie at any address, so their heads are copied. */
struct kept {
    struct flight_description description;
    const char *compressed;
    VECTOR(const char *) batches;
};

struct stream {
    struct packet_head head; /* of the packet that is being filled */
    struct buffer events;    /* stays empty while measuring */
    size_t size;             /* of those */
    int descriptor;
};

struct snapshot {
    struct arena arena;
    VECTOR(struct kept *) writers;
    const char *folder; /* NULL while measuring */
    int64_t since;
    struct snapshot_totals totals;
    int error;
};

/* One writer's part of it. */
struct trace {
    struct snapshot *snapshot;
    struct arena arena;
    const struct kept *kept;
    const char *folder;
    uint8_t uuid[UUID_BYTES];
    VECTOR(struct stream *) streams; /* by CPU */
    struct stream *last_used;
};

static void gather(struct snapshot *snapshot, const struct flight_ring *ring)
{
    struct arena *arena = &snapshot->arena;
    struct buffer copy = {0};
    struct number_map writers = {0};
    struct flight_record record;
    size_t at = flight_ring_copy(ring, &copy);
    arena_adopt(arena, copy.bytes, free);
    for (; copy.length - at >= sizeof record; at += record.size) {
        memcpy(&record, copy.bytes + at, sizeof record);
        size_t least =
            record.kind == FLIGHT_BATCH ? sizeof(struct flight_batch) : sizeof(struct flight_description);
        if (record.size < least || record.size > copy.length - at)
            return;
        struct kept *kept = number_map_obtain(arena, &writers, record.writer, sizeof *kept);
        if (!kept->compressed && !kept->batches.count)
            vector_push(arena, &snapshot->writers, kept);
        if (record.kind == FLIGHT_BATCH) {
            vector_push(arena, &kept->batches, copy.bytes + at);
        } else {
            memcpy(&kept->description, copy.bytes + at, least);
            kept->description.folder[FLIGHT_FOLDER_BYTES - 1] = '\0';
            kept->compressed = copy.bytes + at + least;
        }
    }
}

static void put(struct snapshot *snapshot, int descriptor, const void *bytes, size_t size)
{
    snapshot->totals.bytes += size;
    if (snapshot->folder && !snapshot->error && !file_write_descriptor(descriptor, bytes, size))
        snapshot->error = errno;
}

static int create_file(struct trace *trace, const char *name)
{
    struct snapshot *snapshot = trace->snapshot;
    if (!snapshot->folder || snapshot->error)
        return -1;
    int descriptor = open(arena_printf(&trace->arena, "%s/%s", trace->folder, name),
                          O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, PRIVATE_FILE);
    snapshot->error = descriptor < 0 ? errno : 0;
    return descriptor;
}

/* Readers take traces with one UUID for parts of a whole, and snapshots overlap. So each gets a new one. */
static char *metadata_of(struct trace *trace)
{
    static const char NO_UUID[] = "00000000-0000-0000-0000-000000000000";
    const struct flight_description *description = &trace->kept->description;
    uLongf size = description->text_size;
    char *text = arena_alloc(&trace->arena, size + 1);
    char *next = uncompress((Bytef *)text, &size, (const Bytef *)trace->kept->compressed,
                            description->record.size - sizeof *description) == Z_OK
                     ? strstr(text, NO_UUID)
                     : NULL;
    if (!next)
        return NULL;
    arc4random_buf(trace->uuid, UUID_BYTES);
    for (size_t i = 0; i < UUID_BYTES; i++, next += 2) {
        next += *next == '-';
        memcpy(next, arena_printf(&trace->arena, "%02x", trace->uuid[i]), 2);
    }
    return text;
}

static void begin_trace(struct trace *trace)
{
    struct snapshot *snapshot = trace->snapshot;
    const struct flight_description *description = &trace->kept->description;
    const char *text = NULL;
    if (snapshot->folder && !snapshot->error) {
        trace->folder = folder_unused(
            &trace->arena, arena_printf(&trace->arena, "%s/%s", snapshot->folder, description->folder));
        /* The memory may be a damaged file, which must not lead out of the snapshot's folder. */
        if (strstr(description->folder, "..") || !(text = metadata_of(trace)))
            snapshot->error = EBADMSG;
        else if (!make_folders(trace->folder))
            snapshot->error = errno;
    }
    int descriptor = create_file(trace, "metadata");
    put(snapshot, descriptor, text, description->text_size);
    file_close(&descriptor);
}

static void end_packet(struct snapshot *snapshot, struct stream *stream)
{
    struct packet_head *head = &stream->head;
    head->content_size = head->packet_size = HEAD_BITS + 8 * stream->size;
    put(snapshot, stream->descriptor, head, sizeof *head);
    put(snapshot, stream->descriptor, stream->events.bytes, stream->size);
    head->timestamp_begin = head->timestamp_end;
    head->packet_seq_num++;
    stream->events.length = stream->size = 0;
}

/* Readers take losses from the difference between two packets, so the first one is empty. */
static struct stream *stream_for(struct trace *trace, uint32_t cpu, uint64_t time)
{
    if (!trace->streams.count)
        begin_trace(trace);
    vector_reach(&trace->arena, &trace->streams, cpu);
    if (trace->streams.items[cpu])
        return trace->streams.items[cpu];
    struct stream *stream = trace->streams.items[cpu] = arena_new(&trace->arena, struct stream);
    stream->head = (struct packet_head){.magic = CTF_MAGIC,
                                        .stream_instance_id = cpu,
                                        .timestamp_begin = time,
                                        .timestamp_end = time,
                                        .cpu_id = cpu};
    memcpy(stream->head.uuid, trace->uuid, UUID_BYTES);
    stream->descriptor = create_file(trace, arena_printf(&trace->arena, "channel0_%" PRIu32, cpu));
    end_packet(trace->snapshot, stream);
    return stream;
}

static void add_event(struct trace *trace, struct flight_event event, const char *bytes)
{
    struct snapshot *snapshot = trace->snapshot;
    struct snapshot_totals *totals = &snapshot->totals;
    struct ctf_event_head head;
    memcpy(&head, bytes, sizeof head);
    int64_t time = (int64_t)(head.time + (uint64_t)trace->kept->description.clock_offset);
    if (time < snapshot->since)
        return;
    struct stream *stream = trace->last_used = stream_for(trace, event.cpu, head.time);
    if (stream->size >= PACKET_BYTES)
        end_packet(snapshot, stream);
    if (snapshot->folder)
        buffer_append(&stream->events, bytes, event.size);
    stream->size += event.size;
    stream->head.timestamp_end = head.time;
    totals->first = totals->events++ && totals->first < time ? totals->first : time;
    totals->last = totals->last > time ? totals->last : time;
}

/* What was lost before the first event is no more missing than all that is older. */
static void add_batch(struct trace *trace, const char *bytes)
{
    struct flight_batch batch;
    struct flight_event event;
    memcpy(&batch, bytes, sizeof batch);
    if ((int64_t)(batch.time + (uint64_t)trace->kept->description.clock_offset) < trace->snapshot->since)
        return;
    for (size_t at = sizeof batch; batch.record.size - at >= sizeof event; at += event.size) {
        memcpy(&event, bytes + at, sizeof event);
        at += sizeof event;
        if (event.size < sizeof(struct ctf_event_head) || event.size > batch.record.size - at)
            break;
        add_event(trace, event, bytes + at);
    }
    if (trace->last_used)
        trace->last_used->head.events_discarded += batch.lost;
}

static void add_trace(struct snapshot *snapshot, const struct kept *kept)
{
    struct trace trace = {.snapshot = snapshot, .kept = kept};
    vector_each(batch, &kept->batches)
        add_batch(&trace, *batch);
    vector_each(stream, &trace.streams) {
        if (!*stream)
            continue;
        end_packet(snapshot, *stream);
        if ((*stream)->descriptor >= 0 && close((*stream)->descriptor) != 0)
            snapshot->error = errno;
        buffer_free(&(*stream)->events);
    }
    arena_free(&trace.arena);
}

static struct snapshot_totals go_through(struct snapshot *snapshot, int64_t since, const char *folder)
{
    snapshot->since = since;
    snapshot->folder = folder;
    snapshot->totals = (struct snapshot_totals){0};
    vector_each(kept, &snapshot->writers)
        if ((*kept)->compressed && (*kept)->description.text_size <= MOST_METADATA_BYTES)
            add_trace(snapshot, *kept);
    return snapshot->totals;
}

/* Moves `since` on until the rest fits. */
static bool fit(struct snapshot *snapshot, struct snapshot_limits *limits, struct problem *problem)
{
    struct snapshot_totals all = go_through(snapshot, limits->since, NULL);
    if (all.bytes <= limits->size)
        return true;
    uint64_t least = go_through(snapshot, all.last, NULL).bytes;
    if (least > limits->size)
        return problem_set(problem,
                           "a snapshot cannot fit in %" PRIu64 " bytes; with one event it takes %" PRIu64,
                           limits->size, least);
    limits->since = all.last;
    for (int64_t too_early = all.first; limits->since - too_early > 1;) {
        int64_t middle = too_early + (limits->since - too_early) / 2;
        *(go_through(snapshot, middle, NULL).bytes <= limits->size ? &limits->since : &too_early) = middle;
    }
    return true;
}

bool flight_snapshot(const struct flight_ring *rings, size_t count, struct snapshot_limits limits,
                     const char *folder, struct snapshot_totals *totals, struct problem *problem)
{
    struct snapshot snapshot = {0};
    for (size_t i = 0; i < count; i++)
        gather(&snapshot, &rings[i]);
    bool ok = !limits.size || fit(&snapshot, &limits, problem);
    if (ok)
        *totals = go_through(&snapshot, limits.since, folder);
    if (snapshot.error)
        ok = problem_set(problem, "cannot write a snapshot to '%s': %s", folder, strerror(snapshot.error));
    arena_free(&snapshot.arena);
    return ok;
}
