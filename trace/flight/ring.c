/* A writer first moves the tail past the records that it will write over, then writes, and then moves the
 * head. A reader copies up to the head, and then looks at the tail to see how much of its copy is good. */
#include "trace/flight/ring.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "arch/order.h"
#include "support/system/file.h"

/* It changes with the layout of the ring or of any record. */
#define RING_MAGIC UINT64_C(0x31746867696c66)

struct flight_ring_head {
    uint64_t magic, writers;
    uint64_t tail, head; /* positions, which only grow */
    char bytes[];
};

bool flight_ring_format(int descriptor, uint64_t size)
{
    errno = posix_fallocate(descriptor, 0, (off_t)size);
    return !errno && file_write_descriptor(descriptor, &(struct flight_ring_head){.magic = RING_MAGIC},
                                           sizeof(struct flight_ring_head));
}

bool flight_ring_open(struct flight_ring *ring, int descriptor)
{
    struct stat status;
    struct flight_ring_head head;
    *ring = (struct flight_ring){.descriptor = descriptor};
    if (descriptor < 0 || fstat(descriptor, &status) != 0)
        return false;
    if (status.st_size < FLIGHT_LEAST_BYTES || pread(descriptor, &head, sizeof head, 0) != sizeof head ||
        head.magic != RING_MAGIC) {
        errno = EINVAL;
        return false;
    }
    void *pages = mmap(NULL, (size_t)status.st_size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    ring->head = pages == MAP_FAILED ? NULL : pages;
    ring->capacity = (uint64_t)status.st_size - sizeof head;
    return ring->head;
}

void flight_ring_close(struct flight_ring *ring)
{
    if (ring->head)
        munmap(ring->head, sizeof *ring->head + ring->capacity);
    ring->head = NULL;
    file_close(&ring->descriptor);
}

uint64_t flight_ring_new_writer(struct flight_ring *ring)
{
    return FETCH_AND_ADD(ring->head->writers, 1);
}

uint64_t flight_ring_position(const struct flight_ring *ring)
{
    return LOAD_ACQUIRE(ring->head->head);
}

/* How many of the bytes from this position on come before the ring wraps. */
static size_t before_wrap(const struct flight_ring *ring, uint64_t position, size_t size)
{
    uint64_t left = ring->capacity - position % ring->capacity;
    return size < left ? size : left;
}

static void read_at(const struct flight_ring *ring, uint64_t position, void *bytes, size_t size)
{
    size_t first = before_wrap(ring, position, size);
    memcpy(bytes, ring->head->bytes + position % ring->capacity, first);
    memcpy((char *)bytes + first, ring->head->bytes, size - first);
}

static void write_at(struct flight_ring *ring, uint64_t position, const void *bytes, size_t size)
{
    size_t first = before_wrap(ring, position, size);
    memcpy(ring->head->bytes + position % ring->capacity, bytes, first);
    memcpy(ring->head->bytes, (const char *)bytes + first, size - first);
}

/* The kernel unlocks it for a writer that dies. */
static void set_lock(const struct flight_ring *ring, short type)
{
    TEMP_FAILURE_RETRY(fcntl(ring->descriptor, F_SETLKW, &(struct flock){.l_type = type}));
}

void flight_ring_append(struct flight_ring *ring, const struct flight_record *record)
{
    set_lock(ring, F_WRLCK);
    uint64_t head = LOAD_ACQUIRE(ring->head->head);
    uint64_t tail = LOAD_ACQUIRE(ring->head->tail);
    while (head - tail > ring->capacity - record->size) {
        struct flight_record oldest;
        read_at(ring, tail, &oldest, sizeof oldest);
        tail = oldest.size >= sizeof oldest && oldest.size <= head - tail ? tail + oldest.size : head;
    }
    STORE_UNORDERED(ring->head->tail, tail);
    RELEASE_BARRIER();
    write_at(ring, head, record, record->size);
    STORE_RELEASE(ring->head->head, head + record->size);
    set_lock(ring, F_UNLCK);
}

/* Copying is far quicker than recording, so only a reader that is held up loses much, and it tries again. */
size_t flight_ring_copy(const struct flight_ring *ring, struct buffer *copy)
{
    buffer_extend(copy, ring->capacity);
    for (;;) {
        uint64_t head = LOAD_ACQUIRE(ring->head->head);
        size_t size = head < ring->capacity ? head : ring->capacity;
        read_at(ring, head - size, copy->bytes, size);
        ACQUIRE_BARRIER();
        uint64_t tail = LOAD_UNORDERED(ring->head->tail);
        if (LOAD_ACQUIRE(ring->head->head) - head > ring->capacity / 4)
            continue;
        copy->length = size;
        return head - tail <= size ? size - (head - tail) : size;
    }
}
