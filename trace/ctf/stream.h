/* One CPU's file of a CTF trace, or its series of files. At every moment each is a whole series of valid
 * packets, so it opens whenever the writer is killed, and however the disk fills. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define CTF_MAGIC 0xc1fc1fc1U
#define HEAD_BITS (8 * sizeof(struct packet_head))

enum {
    UUID_BYTES = 16
};

/* As the metadata declares it. Sizes are in bits. */
struct __attribute__((packed)) packet_head {
    uint32_t magic;
    uint8_t uuid[UUID_BYTES];
    uint32_t stream_id;
    uint64_t stream_instance_id;
    uint64_t timestamp_begin, timestamp_end;
    uint64_t content_size, packet_size;
    uint64_t packet_seq_num, events_discarded;
    uint32_t cpu_id;
};

/* With a size, a stream is the files PATH_0, PATH_1 and so on. With a count too, the oldest are removed. */
struct file_limits {
    uint64_t size, count; /* 0 is no limit */
};

struct ctf_stream {
    const char *path;
    struct file_limits limits;
    uint64_t file_number;
    int descriptor;
    struct packet_head head; /* of the last packet */
    uint64_t offset;         /* of that packet */
    char *pending;           /* events that have yet to be written */
    size_t pending_size, pending_count, capacity;
    size_t room; /* for more of them, in both `pending` and the packet */
    uint64_t time;
    bool is_dirty;
    int error;          /* errno of the last write that failed */
    int64_t retry_time; /* when to look for disk space again */
};

/* On failure, these leave the cause in `error`. The stream must be closed either way, and `path` must last
 * until then. */
bool ctf_stream_open(struct ctf_stream *stream, const char *path, const uint8_t *uuid, uint32_t cpu,
                     uint64_t time, struct file_limits limits);
/* Makes `room` at least `size`. */
bool ctf_stream_make_room(struct ctf_stream *stream, size_t size);
void ctf_stream_count_loss(struct ctf_stream *stream, uint64_t count);
void ctf_stream_flush(struct ctf_stream *stream);
void ctf_stream_close(struct ctf_stream *stream);

/* Where to put an event of this size, with a word to spare. NULL if it cannot be kept. */
static inline char *ctf_stream_add(struct ctf_stream *stream, size_t size, uint64_t time)
{
    if (size > stream->room && !ctf_stream_make_room(stream, size))
        return NULL;
    stream->room -= size;
    stream->pending_size += size;
    stream->pending_count++;
    stream->time = time;
    return stream->pending + stream->pending_size - size;
}
