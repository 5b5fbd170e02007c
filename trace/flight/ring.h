/* A flight recorder's memory: a ring of records of a fixed size in all, where each new record pushes the
 * oldest out. It is a file that any number of processes map, so it outlasts them, and one that is killed
 * leaves it whole. Writers take turns. A reader holds nobody up. */
#pragma once

#include <stdbool.h>

#include "support/buffer.h"

enum {
    FLIGHT_LEAST_BYTES = 256 << 10
};

/* Each record starts with this. */
struct flight_record {
    uint32_t size; /* with this head */
    uint32_t kind;
    uint64_t writer;
};

struct flight_ring {
    int descriptor;
    struct flight_ring_head *head;
    uint64_t capacity;
};

/* Makes an empty file a ring, and takes all its memory at once. These two leave a failure's cause in errno.
 */
bool flight_ring_format(int descriptor, uint64_t size);
/* Takes the descriptor, which may be negative. */
bool flight_ring_open(struct flight_ring *ring, int descriptor);
void flight_ring_close(struct flight_ring *ring);

/* A number that no other writer has. */
uint64_t flight_ring_new_writer(struct flight_ring *ring);
/* The count of all bytes that were ever appended. */
uint64_t flight_ring_position(const struct flight_ring *ring);
static inline uint64_t flight_ring_largest_record(const struct flight_ring *ring)
{
    return ring->capacity / 2;
}
void flight_ring_append(struct flight_ring *ring, const struct flight_record *record);

/* Copies the records, oldest first, into an empty buffer. Returns where in that they start. */
size_t flight_ring_copy(const struct flight_ring *ring, struct buffer *copy);
