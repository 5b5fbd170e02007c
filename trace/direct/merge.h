/* Decodes the streams of an index, and merges them by time. */
#pragma once

#include "trace/direct/index.h"

/* An event, or the loss that a packet's head tells of. It lasts until the next is taken. */
struct merged_item {
    const struct indexed_stream *stream;
    const struct indexed_packet *packet;
    const struct declared_event *event; /* NULL for a loss */
    int64_t time;
    /* One for each member. A text has its length and no NUL, and a sequence its count and its stored bytes.
     */
    struct field_value values[MAX_READ_VALUES];
};

enum merge_outcome {
    MERGE_WHOLE,
    MERGE_DAMAGED, /* an event cannot be decoded, or its time is out of order */
    MERGE_GONE,    /* a file has been removed or cut short since the index was made */
};

struct merge {
    struct merged_item item;
    enum merge_outcome outcome; /* so far */
    struct cursor *cursors;
    size_t cursor_count;
    struct cursor **heap; /* of those with more to come */
    size_t heap_count;
    bool has_item;
};

void merge_begin(struct arena *arena, const struct trace_index *index, struct merge *merge);
/* Takes the next item. False at the end. */
bool merge_next(struct merge *merge);
/* After that end: false unless all was read. `folder` is for the message. */
bool merge_was_whole(const struct merge *merge, const char *folder, struct problem *problem);
void merge_end(struct merge *merge);

/* For a loss: how many events. 0 is an unknown number, before the oldest packet that is left. */
static inline uint64_t merged_loss(const struct merged_item *item)
{
    return item->packet == item->stream->packets.items
               ? 0
               : item->packet->head.events_discarded - item->packet[-1].head.events_discarded;
}

/* A stored number, or an element of a sequence. It reads a whole word, which a merge always has room for. */
static inline int64_t merged_number(const struct field *field, const char *bytes)
{
    uint64_t word;
    unsigned unused = 64 - 8U * field->size;
    __builtin_memcpy(&word, bytes, sizeof word);
    word <<= unused;
    return field->kind == FIELD_SIGNED ? (int64_t)word >> unused : (int64_t)(word >> unused);
}
