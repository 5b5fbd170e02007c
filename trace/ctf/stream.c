/* A reader refuses a file whose last packet is cut, and the kernel may end a write at any page. So a packet
 * is never appended. The file grows by empty packets of one page each, and one small write then makes them a
 * single packet that is all padding. Events are written into that padding, and another small write takes them
 * in. */
#include "trace/ctf/stream.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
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
    /* At the start of a stream: the first, and the second if the first event does not fit in it. */
    EMPTY_PACKETS = 2,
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
    struct packet_head last = stream->head;
    /* Readers sort the packets of several files by their beginnings, so no two may have the same. */
    last.timestamp_end += stream->limits.size && last.timestamp_begin == last.timestamp_end;
    struct packet_head empty = last;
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
    struct packet_head head = head_after(last, size);
    if (size < least || !write_head(stream, &head, offset))
        return false;
    stream->head = head;
    stream->offset = offset;
    return true;
}

static char *file_path(const struct ctf_stream *stream, uint64_t number)
{
    return stream->limits.size ? arena_printf(NULL, "%s_%" PRIu64, stream->path, number)
                               : arena_printf(NULL, "%s", stream->path);
}

static void remove_file(const struct ctf_stream *stream, uint64_t number)
{
    char *path = file_path(stream, number);
    unlink(path);
    free(path);
}

/* Its packets follow that of `head`. */
static bool begin_file(struct ctf_stream *stream, uint64_t packet_size)
{
    char *path = file_path(stream, stream->file_number);
    stream->descriptor = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, PRIVATE_FILE);
    if (stream->descriptor < 0)
        stream->error = errno;
    free(path);
    stream->offset = stream->head.packet_size = 0;
    if (stream->descriptor >= 0 && add_packet(stream, packet_size, packet_size))
        return true;
    file_close(&stream->descriptor);
    return false;
}

/* On failure the stream stays with the file that it has. */
static bool begin_next_file(struct ctf_stream *stream, uint64_t packet_size)
{
    struct ctf_stream next = *stream;
    next.file_number++;
    if (stream->limits.count && next.file_number >= stream->limits.count)
        remove_file(stream, next.file_number - stream->limits.count);
    if (!begin_file(&next, packet_size)) {
        remove_file(stream, next.file_number);
        stream->error = next.error;
        return false;
    }
    close(stream->descriptor);
    *stream = next;
    return true;
}

/* Readers take losses from the difference between two packets, so the first one stays empty. */
bool ctf_stream_open(struct ctf_stream *stream, const char *path, const uint8_t *uuid, uint32_t cpu,
                     uint64_t time, struct file_limits limits)
{
    *stream = (struct ctf_stream){
        .path = path,
        .limits = limits,
        .head = {.magic = CTF_MAGIC,
                 .stream_instance_id = cpu,
                 .timestamp_end = limits.size ? time - EMPTY_PACKETS : time,
                 .packet_seq_num = UINT64_MAX,
                 .cpu_id = cpu},
        .time = time,
    };
    memcpy(stream->head.uuid, uuid, UUID_BYTES);
    if (begin_file(stream, page_size()) && add_packet(stream, page_size(), page_size()))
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

/* For further packets, in whole pages. */
static uint64_t room_in_file(const struct ctf_stream *stream)
{
    uint64_t end = stream->offset + stream->head.packet_size / 8;
    if (!stream->limits.size)
        return UINT64_MAX;
    return stream->limits.size > end ? page_start(stream->limits.size - end) : 0;
}

/* Adds a packet that an event of this size fits in. One that is too large for any file gets a larger file. */
static bool grow(struct ctf_stream *stream, size_t size)
{
    uint64_t least = page_round_up(sizeof stream->head + size);
    uint64_t wanted =
        stream->head.packet_size / 4 < LARGEST_PACKET ? stream->head.packet_size / 4 : LARGEST_PACKET;
    if (least > room_in_file(stream))
        return begin_next_file(stream, least);
    wanted = wanted < room_in_file(stream) ? wanted : room_in_file(stream);
    return add_packet(stream, wanted > least ? wanted : least, least);
}

bool ctf_stream_make_room(struct ctf_stream *stream, size_t size)
{
    if (stream->descriptor < 0 || (stream->retry_time && clock_now() < stream->retry_time))
        return false;
    ctf_stream_flush(stream);
    const struct packet_head *head = &stream->head;
    if (size > (head->packet_size - head->content_size) / 8) {
        bool ok = grow(stream, size);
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
