/* Merges the workers' rings into one stream.
 *
 * Each hit that prints draws a number. A pass takes only records whose number was drawn before it began,
 * lowest first. Whatever a thread printed before such a record is then visible too, even from another CPU's
 * ring. In a split run the numbers are times, so the same holds across the two regions. */
#include <stdlib.h>

#include "runtime/control/session.h"
#include "support/system/clock.h"

struct ring_reader {
    struct worker *worker;
    const uint64_t *ring;
    uint64_t mask; /* its words, less one */
    uint64_t tail, head;
    uint64_t sequence; /* of the record at `tail` */
};

static bool has_record(struct ring_reader *reader, uint64_t horizon)
{
    reader->sequence = reader->ring[(reader->tail + offsetof(struct record, sequence) / 8) & reader->mask];
    return reader->tail != reader->head && reader->sequence < horizon;
}

/* Returns whether the output should be flushed. */
static bool read_record(struct session *session, struct ring_reader *reader)
{
    uint64_t start = reader->tail & reader->mask;
    uint64_t words = (uint32_t)reader->ring[start];
    if (words < RECORD_HEAD_WORDS || words > RING_WORDS || words > reader->head - reader->tail) {
        /* The target has written over the ring. */
        FETCH_AND_ADD(session->region.header->losses[LOSS_RECORD], 1);
        reader->tail = reader->head;
        return false;
    }
    /* Word by word, as the first load after a short memcpy() would have to wait for it. */
    const uint64_t *ring = reader->ring;
    uint64_t *record = session->record;
    for (uint64_t i = 0, mask = reader->mask; i < words; i++)
        record[i] = ring[(start + i) & mask];
    reader->tail += words;
    /* Room is given back in steps, so that a writer need not wait for the end of the pass. */
    if ((reader->tail ^ (reader->tail - words)) >=
        (reader->mask < RING_WORDS ? reader->mask + 1 : RING_WORDS) / 4)
        STORE_RELEASE(reader->worker->ring_tail, reader->tail);
    return output_record(&session->output, record, words);
}

/* The readers form a binary heap, by the number of their next record. */
static void sift_down(struct ring_reader *readers, size_t count, size_t parent)
{
    for (size_t child = 2 * parent + 1; child < count; parent = child, child = 2 * parent + 1) {
        child += child + 1 < count && readers[child + 1].sequence < readers[child].sequence;
        if (readers[parent].sequence <= readers[child].sequence)
            return;
        struct ring_reader swapped = readers[parent];
        readers[parent] = readers[child];
        readers[child] = swapped;
    }
}

static void find_readers(struct session *session, const struct region *region, uint64_t horizon)
{
    for (uint32_t i = 0; i < region_worker_count(region); i++) {
        struct worker *worker = region_worker(region, i);
        struct ring_reader reader = {.worker = worker,
                                     .tail = LOAD_ACQUIRE(worker->ring_tail),
                                     .head = LOAD_ACQUIRE(worker->ring_head)};
        /* Whichever ring it has by now holds all that came before that head. */
        offset_t ring = LOAD_ACQUIRE(worker->ring);
        uint64_t words = (uint64_t)RING_WORDS << session->bundle->ring_growth >> (ring & RING_HALVINGS_MASK);
        ring &= ~(offset_t)RING_HALVINGS_MASK;
        reader.ring = region_place(region, ring);
        reader.mask = words - 1;
        if (reader.head - reader.tail > words || ring + words * sizeof(uint64_t) > region->size)
            STORE_RELEASE(worker->ring_tail, reader.head);
        else if (reader.head != reader.tail && has_record(&reader, horizon))
            vector_push(&session->arena, &session->readers, reader);
    }
}

/* The latest comes first. */
static void pass_notices(struct session *session)
{
    const struct region *region = &session->region;
    struct tap *tap = session->options->tap;
    offset_t latest = LOAD_ACQUIRE(region->header->notices);
    if (!tap || !tap->notice || latest <= session->last_notice)
        return;
    for (offset_t offset = latest; offset > session->last_notice;) {
        const struct notice *place = region_place(region, offset);
        struct notice head = *place;
        if (head.earlier >= offset || offset + sizeof head + head.size > region->size)
            break;
        char *copy = arena_copy(NULL, place->bytes, head.size);
        tap->notice(tap, copy, head.size);
        free(copy);
        offset = head.earlier;
    }
    session->last_notice = latest;
}

/* Returns how many hits have printed there. */
static uint64_t begin_pass(const struct session *session, struct region_header *header)
{
    /* Only a target that wrote over it can have set it now. */
    if (LOAD_ACQUIRE(header->output_stalled))
        STORE_RELEASE(header->output_stalled, false);
    if (session->options->longest_wait && !LOAD_UNORDERED(header->wait_when_full))
        STORE_UNORDERED(header->wait_when_full, true);
    FETCH_AND_ADD(header->passes, 1);
    return LOAD_ACQUIRE(header->sequence);
}

/* The first number that the pass leaves for the next, or 0 if no hit has printed yet. */
static uint64_t find_horizon(const struct session *session)
{
    uint64_t drawn = 0;
    vector_each(region, &session->regions)
        drawn |= begin_pass(session, (*region)->header);
    if (!drawn || !bundle_is_split(session->bundle))
        return drawn;
    int64_t now = clock_now() - session->region.header->clocks.controller_lead;
    FULL_BARRIER();
    return session->hits_are_over ? UINT64_MAX : (uint64_t)now;
}

bool drain_rings(struct session *session)
{
    uint64_t horizon = find_horizon(session);
    if (!horizon)
        return false;
    if (!session->record)
        session->record = arena_array(&session->arena, uint64_t, RING_WORDS);
    pass_notices(session);
    session->readers.count = 0;
    vector_each(region, &session->regions)
        find_readers(session, *region, horizon);
    struct ring_reader *readers = session->readers.items;
    size_t count = session->readers.count;
    for (size_t parent = count / 2; parent > 0; parent--)
        sift_down(readers, count, parent - 1);
    while (count) {
        bool is_large = read_record(session, &readers[0]);
        if (!has_record(&readers[0], horizon)) {
            STORE_RELEASE(readers[0].worker->ring_tail, readers[0].tail);
            readers[0] = readers[--count];
        }
        if (count > 1)
            sift_down(readers, count, 0);
        if (is_large && !session->holds_locks)
            drain_flush(session);
    }
    return session->readers.count;
}

void drain_flush(struct session *session)
{
    if (output_is_empty(&session->output))
        return;
    vector_each(region, &session->regions)
        STORE_RELEASE((*region)->header->output_stalled, true);
    output_flush(&session->output);
    vector_each(region, &session->regions)
        STORE_RELEASE((*region)->header->output_stalled, false);
}
