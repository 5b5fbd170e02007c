/* The writer joins empty packets and fills them while this reads. So the place in the file moves on only to a
 * packet that has events, and a head that makes no sense is taken for the end, to be looked at again. */
#include "trace/ctf/tail.h"

#include <unistd.h>

#include "support/system/file.h"

enum {
    MOST_PACKET_BYTES = 64 << 20
};

static bool read_head(const struct tail *tail, uint64_t offset, struct packet_head *into)
{
    struct packet_head head;
    bool ok = pread(tail->descriptor, &head, sizeof head, (off_t)offset) == sizeof head &&
              head.magic == CTF_MAGIC && head.content_size >= HEAD_BITS &&
              head.content_size <= head.packet_size && head.packet_size / 8 <= MOST_PACKET_BYTES;
    if (ok)
        *into = head;
    return ok;
}

/* 0 if there is none. */
static uint64_t next_with_events(const struct tail *tail)
{
    struct packet_head head;
    for (uint64_t offset = tail->offset; read_head(tail, offset, &head); offset += head.packet_size / 8)
        if (offset > tail->offset && head.content_size > HEAD_BITS)
            return offset;
    return 0;
}

static bool take_rest(struct tail *tail)
{
    if (!read_head(tail, tail->offset, &tail->head) ||
        (tail->head.content_size - HEAD_BITS) / 8 <= tail->done)
        return false;
    size_t size = (tail->head.content_size - HEAD_BITS) / 8 - tail->done;
    off_t start = (off_t)(tail->offset + sizeof tail->head + tail->done);
    if (pread(tail->descriptor, buffer_extend(&tail->events, size), size, start) != (ssize_t)size) {
        tail->events.length = 0;
        return false;
    }
    tail->done += size;
    return true;
}

/* Once a later packet has events, those before it are final. They are then looked at once more. */
bool tail_read(struct tail *tail)
{
    tail->events.length = 0;
    bool has_later = next_with_events(tail);
    if (take_rest(tail))
        return true;
    uint64_t next = has_later ? next_with_events(tail) : 0;
    if (!next)
        return false;
    tail->offset = next;
    tail->done = 0;
    return take_rest(tail);
}

void tail_close(struct tail *tail)
{
    file_close(&tail->descriptor);
    buffer_free(&tail->events);
}
