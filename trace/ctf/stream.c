/* A reader refuses a file whose last packet is cut, and the kernel may end a write at any page. So a packet
 * is never appended. The file grows by empty packets of one page each, and one small write then makes them a
 * single packet that is all padding. Events are written into that padding, and another small write takes them
 * in. */
#include "trace/ctf/stream.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "support/system/clock.h"
#include "support/system/file.h"
#include "support/system/page.h"

enum {
    /* Both are whole pages, of any size. */
    CHUNK = 128 << 10,
    LARGEST_PACKET = 1 << 20,
};

/* Returns how much was written. */
static size_t write_at(struct ctf_stream *stream, const void *bytes, size_t size, uint64_t offset)
{
    size_t done = 0;
    while (done < size) {
        ssize_t count = TEMP_FAILURE_RETRY(
            pwrite(stream->descriptor, (const char *)bytes + done, size - done, (off_t)(offset + done)));
        if (count <= 0) {
            stream->error = count ? errno : ENOSPC;
            break;
        }
        done += (size_t)count;
    }
    return done;
}

static bool write_head(struct ctf_stream *stream, const struct packet_head *head, uint64_t offset)
{
    return write_at(stream, head, sizeof *head, offset) == sizeof *head;
}

static struct packet_head head_after(struct packet_head head, uint64_t size)
{
    head.timestamp_begin = head.timestamp_end;
    head.content_size = HEAD_BITS;
    head.packet_size = 8 * size;
    head.packet_seq_num++;
    return head;
}

static void cut_at(struct ctf_stream *stream, uint64_t size)
{
    if (ftruncate(stream->descriptor, (off_t)size) != 0)
        stream->error = errno;
}

/* Takes less if the disk has no more, down to `least`. */
static bool add_packet(struct ctf_stream *stream, uint64_t wanted, uint64_t least)
{
    static char pages[CHUNK];
    uint64_t offset = stream->offset + stream->head.packet_size / 8;
    uint64_t size = 0;
    struct packet_head empty = stream->head;
    for (bool is_whole = true; is_whole && size < wanted;) {
        size_t chunk = wanted - size < CHUNK ? wanted - size : CHUNK;
        for (size_t at = 0; at < chunk; at += page_size()) {
            empty = head_after(empty, page_size());
            memcpy(pages + at, &empty, sizeof empty);
        }
        size_t written = write_at(stream, pages, chunk, offset + size);
        is_whole = written == chunk;
        size += page_start(written);
    }
    if (size < wanted)
        cut_at(stream, offset + (size < least ? 0 : size));
    struct packet_head head = head_after(stream->head, size);
    if (size < least || !write_head(stream, &head, offset))
        return false;
    stream->head = head;
    stream->offset = offset;
    return true;
}

/* Readers take losses from the difference between two packets, so the first one stays empty. */
bool ctf_stream_open(struct ctf_stream *stream, const char *path, const uint8_t *uuid, uint32_t cpu,
                     uint64_t time)
{
    *stream = (struct ctf_stream){
        .descriptor = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, PRIVATE_FILE),
        .head = {.magic = CTF_MAGIC,
                 .stream_instance_id = cpu,
                 .timestamp_end = time,
                 .packet_seq_num = UINT64_MAX,
                 .cpu_id = cpu},
        .time = time,
    };
    memcpy(stream->head.uuid, uuid, UUID_BYTES);
    stream->error = stream->descriptor < 0 ? errno : 0;
    if (stream->descriptor >= 0 && add_packet(stream, page_size(), page_size()) &&
        add_packet(stream, page_size(), page_size()))
        return true;
    file_close(&stream->descriptor);
    return false;
}

void ctf_stream_flush(struct ctf_stream *stream)
{
    if (!stream->pending_count && !stream->is_dirty)
        return;
    struct packet_head *head = &stream->head;
    if (write_at(stream, stream->pending, stream->pending_size, stream->offset + head->content_size / 8) ==
        stream->pending_size)
        head->content_size += 8 * stream->pending_size;
    else
        head->events_discarded += stream->pending_count;
    head->timestamp_end = stream->time;
    stream->is_dirty = !write_head(stream, head, stream->offset);
    stream->pending_size = stream->pending_count = stream->room = 0;
}

bool ctf_stream_make_room(struct ctf_stream *stream, size_t size)
{
    if (stream->descriptor < 0 || (stream->retry_time && clock_now() < stream->retry_time))
        return false;
    ctf_stream_flush(stream);
    const struct packet_head *head = &stream->head;
    if (size > (head->packet_size - head->content_size) / 8) {
        uint64_t least = page_round_up(sizeof *head + size);
        uint64_t wanted = head->packet_size / 4 < LARGEST_PACKET ? head->packet_size / 4 : LARGEST_PACKET;
        bool ok = add_packet(stream, wanted > least ? wanted : least, least);
        stream->retry_time = ok ? 0 : clock_now() + SECOND;
        if (!ok)
            return false;
    }
    size_t in_packet = (head->packet_size - head->content_size) / 8;
    size_t in_memory = size > CHUNK ? size : CHUNK;
    stream->room = in_packet < in_memory ? in_packet : in_memory;
    if (stream->room > stream->capacity) {
        stream->capacity = stream->room;
        stream->pending = memory_resize(stream->pending, stream->capacity + sizeof(uint64_t));
    }
    return true;
}

void ctf_stream_count_loss(struct ctf_stream *stream, uint64_t count)
{
    stream->head.events_discarded += count;
    stream->is_dirty = true;
}

/* The unused pages become a packet of their own, which can then be cut off. */
static void trim(struct ctf_stream *stream)
{
    struct packet_head head = stream->head;
    uint64_t used = page_round_up(head.content_size / 8);
    struct packet_head rest = head_after(head, head.packet_size / 8 - used);
    head.packet_size = 8 * used;
    if (rest.packet_size && write_head(stream, &rest, stream->offset + used) &&
        write_head(stream, &head, stream->offset))
        cut_at(stream, stream->offset + used);
}

void ctf_stream_close(struct ctf_stream *stream)
{
    if (stream->descriptor >= 0) {
        ctf_stream_flush(stream);
        trim(stream);
    }
    file_close(&stream->descriptor);
    free(stream->pending);
}
