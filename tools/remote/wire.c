#include "tools/remote/wire.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

enum {
    READ_BYTES = 1 << 16
};

struct frame_head {
    uint32_t kind, size;
};

void wire_put(struct buffer *out, enum frame_kind kind, const void *bytes, size_t size)
{
    buffer_append(out, &(struct frame_head){kind, (uint32_t)size}, sizeof(struct frame_head));
    if (size)
        buffer_append(out, bytes, size);
}

void wire_put_buffer(struct buffer *out, enum frame_kind kind, struct buffer *content)
{
    wire_put(out, kind, content->bytes, content->length);
    buffer_free(content);
}

void wire_add_number(struct buffer *content, int64_t number)
{
    buffer_append(content, &number, sizeof number);
}

void wire_add_text(struct buffer *content, const char *text)
{
    buffer_append(content, text, strlen(text) + 1);
}

bool inbox_fill(struct inbox *inbox, int descriptor)
{
    struct buffer *bytes = &inbox->bytes;
    if (inbox->taken) {
        bytes->length -= inbox->taken;
        memmove(bytes->bytes, bytes->bytes + inbox->taken, bytes->length + 1);
        inbox->taken = 0;
    }
    if (bytes->length > MAX_FRAME_BYTES)
        return false;
    char chunk[READ_BYTES];
    ssize_t count = read(descriptor, chunk, sizeof chunk);
    if (count > 0)
        buffer_append(bytes, chunk, (size_t)count);
    return count > 0 || (count < 0 && (errno == EAGAIN || errno == EINTR));
}

bool inbox_take(struct inbox *inbox, struct frame *frame)
{
    struct frame_head head;
    size_t available = inbox->bytes.length - inbox->taken;
    if (available < sizeof head)
        return false;
    const char *start = inbox->bytes.bytes + inbox->taken;
    memcpy(&head, start, sizeof head);
    if (available - sizeof head < head.size)
        return false;
    *frame = (struct frame){head.kind, start + sizeof head, start + sizeof head + head.size};
    inbox->taken += sizeof head + head.size;
    return true;
}

int64_t frame_number(struct frame *frame)
{
    int64_t number = 0;
    if (frame_left(frame) < sizeof number) {
        frame->next = frame->end;
        return 0;
    }
    memcpy(&number, frame->next, sizeof number);
    frame->next += sizeof number;
    return number;
}

const char *frame_text(struct frame *frame)
{
    const char *text = frame->next;
    const char *end = memchr(text, '\0', frame_left(frame));
    frame->next = end ? end + 1 : frame->end;
    return end ? text : "";
}
