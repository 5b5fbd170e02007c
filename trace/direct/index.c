#include "trace/direct/index.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "support/system/file.h"
#include "trace/ctf/survey.h"

#define MOST_METADATA_BYTES (64 * MEBIBYTE)

struct trace {
    struct schema *schema;
    VECTOR(packet_list) files; /* none is empty */
};

static int compare_numbers(uint64_t first, uint64_t second)
{
    return (first > second) - (first < second);
}

static int compare_traces(const void *first, const void *second)
{
    return memcmp(((const struct trace *)first)->schema->uuid, ((const struct trace *)second)->schema->uuid,
                  UUID_BYTES);
}

static int compare_files(const void *first, const void *second)
{
    const struct packet_head *one = &((const packet_list *)first)->items->head;
    const struct packet_head *other = &((const packet_list *)second)->items->head;
    int order = compare_numbers(one->stream_instance_id, other->stream_instance_id);
    return order ? order : compare_numbers(one->timestamp_begin, other->timestamp_begin);
}

/* To the library, a count with all bits set is one that is missing. */
static bool is_sound(const struct schema *schema, const struct packet_head *head, uint64_t bytes_left)
{
    return head->magic == CTF_MAGIC && memcmp(head->uuid, schema->uuid, UUID_BYTES) == 0 &&
           head->stream_id == 0 && head->stream_instance_id <= INT32_MAX && head->content_size >= HEAD_BITS &&
           head->content_size <= head->packet_size && head->content_size % 8 == 0 &&
           head->packet_size % 8 == 0 && head->packet_size / 8 <= bytes_left &&
           head->timestamp_begin <= head->timestamp_end &&
           head->timestamp_end < (uint64_t)(INT64_MAX - schema->clock_offset) &&
           head->packet_seq_num != UINT64_MAX && head->events_discarded != UINT64_MAX;
}

/* The size is taken first. A packet that is followed by another within that size has all its events. */
static bool index_file(struct arena *arena, const struct schema *schema, const char *path,
                       packet_list *packets)
{
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode))
        return false;
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    bool ok = descriptor >= 0;
    for (uint64_t offset = 0; ok && offset < (uint64_t)status.st_size;) {
        struct indexed_packet packet = {.path = path, .offset = offset};
        ok = pread(descriptor, &packet.head, sizeof packet.head, (off_t)offset) == sizeof packet.head &&
             is_sound(schema, &packet.head, (uint64_t)status.st_size - offset);
        vector_push(arena, packets, packet);
        offset += packet.head.packet_size / 8;
    }
    file_close(&descriptor);
    return ok;
}

static const char *read_metadata(struct arena *arena, const char *folder)
{
    struct buffer text = {0};
    bool ok = file_read(arena_printf(arena, "%s/metadata", folder), MOST_METADATA_BYTES, &text) &&
              text.length && strlen(text.bytes) == text.length;
    const char *kept = buffer_finish(&text, arena);
    return ok ? kept : NULL;
}

/* If the metadata has changed meanwhile, the packets may have events that it did not declare. */
static bool index_trace(struct arena *arena, const char *folder, struct trace *trace)
{
    const char *metadata = read_metadata(arena, folder);
    text_list paths = {0};
    trace->schema = arena_new(arena, struct schema);
    if (!metadata || !schema_parse(arena, metadata, trace->schema) || !survey_list(arena, folder, &paths))
        return false;
    vector_each(path, &paths) {
        packet_list file = {0};
        if (strcmp(file_base_name(*path), "metadata") != 0 && !index_file(arena, trace->schema, *path, &file))
            return false;
        if (file.count)
            vector_push(arena, &trace->files, file);
    }
    const char *now = read_metadata(arena, folder);
    return now && strcmp(now, metadata) == 0;
}

/* The library sorts the packets of several files by their beginnings, which must therefore differ. */
static bool is_in_order(const struct indexed_stream *stream)
{
    const struct indexed_packet *packets = stream->packets.items;
    bool has_one_file = packets->path == vector_last(&stream->packets).path;
    for (size_t i = 1; i < stream->packets.count; i++) {
        const struct packet_head *head = &packets[i].head;
        const struct packet_head *previous = &packets[i - 1].head;
        if (head->stream_instance_id != previous->stream_instance_id ||
            head->packet_seq_num != previous->packet_seq_num + 1 ||
            head->timestamp_begin < previous->timestamp_end ||
            head->events_discarded < previous->events_discarded ||
            (!has_one_file && head->timestamp_begin == previous->timestamp_begin))
            return false;
    }
    return true;
}

/* Files with the same id are one stream. */
static void add_streams(struct arena *arena, struct trace *trace, struct trace_index *index)
{
    uint64_t last_id = UINT64_MAX;
    qsort(trace->files.items, trace->files.count, sizeof *trace->files.items, compare_files);
    vector_each(file, &trace->files) {
        if (file->items->head.stream_instance_id != last_id)
            vector_push(arena, &index->streams,
                        (struct indexed_stream){.schema = trace->schema, .trace = index->schemas.count});
        last_id = file->items->head.stream_instance_id;
        vector_each(packet, file)
            vector_push(arena, &vector_last(&index->streams).packets, *packet);
    }
    vector_push(arena, &index->schemas, trace->schema);
}

bool index_build(struct arena *arena, const char *folder, struct trace_index *index)
{
    struct survey survey;
    struct problem problem;
    VECTOR(struct trace) traces = {0};
    *index = (struct trace_index){0};
    if (!survey_folder(arena, folder, &survey, &problem))
        return false;
    vector_each(path, &survey.traces) {
        struct trace trace = {0};
        if (!index_trace(arena, *path, &trace))
            return false;
        if (trace.files.count)
            vector_push(arena, &traces, trace);
    }
    if (!traces.count)
        return false;
    qsort(traces.items, traces.count, sizeof *traces.items, compare_traces);
    vector_each(trace, &traces) {
        if (trace > traces.items && compare_traces(trace - 1, trace) == 0)
            return false;
        add_streams(arena, trace, index);
    }
    vector_each(stream, &index->streams)
        if (!is_in_order(stream))
            return false;
    return true;
}
