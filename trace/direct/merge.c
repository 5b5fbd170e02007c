#include "trace/direct/merge.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "support/system/file.h"
#include "trace/ctf/encoding.h"

enum {
    WINDOW_BYTES = 64 << 10 /* it grows for an event that is larger */
};

/* A stream's next item. Its packet is read a window at a time. */
struct cursor {
    int64_t time;
    bool is_at_loss;
    const char *next, *end; /* in the window */
    const struct indexed_stream *stream;
    const struct indexed_packet *packet; /* NULL before the first */
    uint64_t monotonic;                  /* the latest time in the stream so far */
    uint64_t offset, unread;             /* the rest of the packet's events, in its file */
    const char *path;                    /* of the file that is open */
    int descriptor;
    char *window;
    size_t capacity;
};

static bool fail(struct merge *merge, enum merge_outcome outcome)
{
    merge->outcome = outcome;
    return false;
}

/* Adds to what is left in the window. It is damage if the packet has no more. */
static bool read_more(struct merge *merge, struct cursor *cursor)
{
    if (!cursor->unread)
        return fail(merge, MERGE_DAMAGED);
    size_t kept = (size_t)(cursor->end - cursor->next);
    if (kept)
        memmove(cursor->window, cursor->next, kept);
    if (kept == cursor->capacity) {
        cursor->capacity = kept ? 2 * kept : WINDOW_BYTES;
        cursor->window = memory_resize(cursor->window, cursor->capacity + sizeof(uint64_t));
    }
    if (cursor->path != cursor->packet->path) {
        file_close(&cursor->descriptor);
        cursor->path = cursor->packet->path;
        cursor->descriptor = open(cursor->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    }
    size_t room = cursor->capacity - kept;
    ssize_t count =
        TEMP_FAILURE_RETRY(pread(cursor->descriptor, cursor->window + kept,
                                 room < cursor->unread ? room : cursor->unread, (off_t)cursor->offset));
    if (count <= 0)
        return fail(merge, MERGE_GONE);
    cursor->offset += (uint64_t)count;
    cursor->unread -= (uint64_t)count;
    cursor->next = cursor->window;
    cursor->end = cursor->window + kept + count;
    memset(cursor->window + kept + count, 0, sizeof(uint64_t));
    return true;
}

/* False at the stream's end. A loss has the time at which the packet before it ended. */
static bool enter_next_packet(struct merge *merge, struct cursor *cursor)
{
    const struct indexed_packet *previous = cursor->packet;
    if (previous && cursor->monotonic > previous->head.timestamp_end)
        return fail(merge, MERGE_DAMAGED);
    if (previous == &vector_last(&cursor->stream->packets))
        return false;
    cursor->packet = previous ? previous + 1 : cursor->stream->packets.items;
    const struct packet_head *head = &cursor->packet->head;
    cursor->offset = cursor->packet->offset + sizeof *head;
    cursor->unread = (head->content_size - HEAD_BITS) / 8;
    cursor->monotonic = head->timestamp_begin;
    cursor->is_at_loss = head->events_discarded > (previous ? previous->head.events_discarded : 0);
    cursor->time = (int64_t)(previous ? previous->head.timestamp_end : head->timestamp_begin) +
                   cursor->stream->schema->clock_offset;
    return true;
}

/* Finds the time of its next item. False if it has none. */
static bool advance(struct merge *merge, struct cursor *cursor)
{
    struct ctf_event_head head;
    cursor->is_at_loss = false;
    while (cursor->next == cursor->end && !cursor->unread) {
        if (!enter_next_packet(merge, cursor))
            return false;
        if (cursor->is_at_loss)
            return true;
    }
    while ((size_t)(cursor->end - cursor->next) < sizeof head)
        if (!read_more(merge, cursor))
            return false;
    memcpy(&head, cursor->next, sizeof head);
    if (head.time < cursor->monotonic)
        return fail(merge, MERGE_DAMAGED);
    cursor->monotonic = head.time;
    return !__builtin_add_overflow(head.time, cursor->stream->schema->clock_offset, &cursor->time) ||
           fail(merge, MERGE_DAMAGED);
}

/* Returns where the members end, or NULL if they go past `end`. */
static const char *decode_members(const member_list *members, const char *next, const char *end,
                                  struct field_value *value)
{
    for (size_t i = 0, total = members->count; i < total; i++, value++) {
        const struct member *member = &members->items[i];
        size_t left = (size_t)(end - next);
        if (member->form == MEMBER_NUMBER) {
            if (member->field.size > left)
                return NULL;
            *value = (struct field_value){merged_number(&member->field, next), NULL};
            next += member->field.size;
        } else if (member->form == MEMBER_STRING) {
            size_t length = strlen(next); /* zeros follow the window */
            if (length >= left)
                return NULL;
            *value = (struct field_value){(int64_t)length, next};
            next += length + 1;
        } else {
            bool is_text = member->form == MEMBER_TEXT;
            size_t size = is_text ? 1 : member->field.size;
            uint64_t count = member->length ? member->length : (uint64_t)value[-1].number;
            if (count > left / size)
                return NULL;
            *value = (struct field_value){(int64_t)(is_text ? strnlen(next, count) : count), next};
            next += count * size;
        }
    }
    return next;
}

static bool decode_event(struct merge *merge, struct cursor *cursor)
{
    const struct schema *schema = cursor->stream->schema;
    struct merged_item *item = &merge->item;
    struct ctf_event_head head;
    memcpy(&head, cursor->next, sizeof head);
    item->event = head.id < schema->by_id.count ? schema->by_id.items[head.id] : NULL;
    if (!item->event)
        return fail(merge, MERGE_DAMAGED);
    do {
        const char *end =
            decode_members(&item->event->members, cursor->next + sizeof head, cursor->end, item->values);
        if (end) {
            cursor->next = end;
            return true;
        }
    } while (read_more(merge, cursor));
    return false;
}

/* The cursors lie in the order of the index, which settles a tie. */
static bool is_before(const struct cursor *one, const struct cursor *other)
{
    return one->time < other->time || (one->time == other->time && one < other);
}

static void sift_down(struct merge *merge, size_t place)
{
    struct cursor **heap = merge->heap;
    struct cursor *moved = heap[place];
    for (size_t child; (child = 2 * place + 1) < merge->heap_count; place = child) {
        child += child + 1 < merge->heap_count && is_before(heap[child + 1], heap[child]);
        if (!is_before(heap[child], moved))
            break;
        heap[place] = heap[child];
    }
    heap[place] = moved;
}

void merge_begin(struct arena *arena, const struct trace_index *index, struct merge *merge)
{
    *merge = (struct merge){.cursors = arena_array(arena, struct cursor, index->streams.count),
                            .heap = arena_array(arena, struct cursor *, index->streams.count)};
    vector_each(stream, &index->streams) {
        struct cursor *cursor = &merge->cursors[merge->cursor_count++];
        *cursor = (struct cursor){.stream = stream, .descriptor = -1};
        if (advance(merge, cursor))
            merge->heap[merge->heap_count++] = cursor;
    }
    for (size_t place = merge->heap_count / 2; place-- > 0;)
        sift_down(merge, place);
}

bool merge_next(struct merge *merge)
{
    /* The last item pointed into its cursor's window, so only now can that move on. */
    if (merge->has_item) {
        if (!advance(merge, merge->heap[0]))
            merge->heap[0] = merge->heap[--merge->heap_count];
        sift_down(merge, 0);
    }
    merge->has_item = false;
    if (!merge->heap_count || merge->outcome != MERGE_WHOLE)
        return false;
    struct cursor *first = merge->heap[0];
    merge->item.stream = first->stream;
    merge->item.packet = first->packet;
    merge->item.time = first->time;
    merge->item.event = NULL;
    merge->has_item = first->is_at_loss || decode_event(merge, first);
    return merge->has_item;
}

bool merge_was_whole(const struct merge *merge, const char *folder, struct problem *problem)
{
    return merge->outcome == MERGE_WHOLE ||
           problem_set(problem, "the trace in '%s' is damaged: %s", folder,
                       merge->outcome == MERGE_GONE ? "a stream was removed or cut short while it was read"
                                                    : "it cannot be decoded");
}

void merge_end(struct merge *merge)
{
    for (size_t i = 0; i < merge->cursor_count; i++) {
        file_close(&merge->cursors[i].descriptor);
        free(merge->cursors[i].window);
    }
}
