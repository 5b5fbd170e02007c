/* The frame around every handler: epochs, locks, limits and the output ring. */
#include "runtime/core/builtins.h"

HOT offset_t shard_offset(offset_t worker, uint64_t side)
{
    return worker + sizeof(struct worker) + (side & 1) * core_settings.shard_size;
}

/* Announces the hit before it reads the epoch. The controller changes the epoch, makes every CPU execute a
 * barrier, and then looks at `busy`: so either it sees this hit, or this hit sees the new epoch.
 * In the kernel, the claim of the worker stands in for that barrier, so the load must not pass the claim.
 * The epoch is acquired, as the controller has emptied its shard. What earlier hits wrote needs no release
 * here, since these stores follow hit_leave()'s to the same word.
 *
 * Returns the hit's shard, or 0 if hits are not let in. */
HOT offset_t hit_enter(struct context *context)
{
    offset_t offset = region_mask(context->worker);
    struct worker *worker = region_at(offset);
    STORE_UNORDERED(worker->busy, EPOCH_ENTERING);
    COMPILER_BARRIER();
    uint32_t epoch = LOAD_SEQUENTIAL(region_header()->epoch);
    if (UNLIKELY(epoch == EPOCH_IDLE || LOAD_UNORDERED(region_header()->stop))) {
        STORE_UNORDERED(worker->busy, EPOCH_IDLE);
        return 0;
    }
    STORE_UNORDERED(worker->busy, epoch);
    offset_t shard = shard_offset(offset, epoch);
    __builtin_assume(shard);
    return shard;
}

HOT void hit_leave(struct context *context)
{
    STORE_RELEASE(worker_of(context)->busy, EPOCH_IDLE);
}

static uint64_t *lock_word(uint64_t lock)
{
    return region_at(LOCKS_OFFSET + lock * LOCK_BYTES);
}

static bool try_lock(const struct context *context, uint64_t lock)
{
    return COMPARE_AND_SWAP(*lock_word(lock), 0, context->worker) == 0;
}

/* Locks are taken in order, so getting an earlier one says nothing of the one that was stuck. */
static inline void note_lock_taken(struct hit *hit, uint64_t lock)
{
    if (lock >= hit->stuck_lock)
        hit->stuck_owner = 0;
}

/* An owner that outlasted one wait, because it was stopped perhaps, is not waited for again. */
COLD bool hit_wait_for_lock(struct context *context, uint64_t lock)
{
    struct hit *hit = hit_of(context);
    for (uint64_t attempt = 0;; attempt++) {
        uint64_t owner = LOAD_UNORDERED(*lock_word(lock));
        if (!owner && try_lock(context, lock)) {
            note_lock_taken(hit, lock);
            return true;
        }
        bool is_known = owner && owner == hit->stuck_owner && lock >= hit->stuck_lock;
        if (is_known || !platform_wait_for_lock(context, LOCKS_OFFSET + lock * LOCK_BYTES, attempt)) {
            hit->stuck_owner = owner;
            hit->stuck_lock = is_known ? hit->stuck_lock : lock;
            FETCH_AND_ADD(region_header()->losses[LOSS_LOCK], 1);
            return false;
        }
    }
}

COLD bool hit_abandon_lock(uint64_t lock)
{
    hit_unlock(lock);
    FETCH_AND_ADD(region_header()->losses[LOSS_UNMAPPED], 1);
    return false;
}

HOT uint64_t hit_lock(struct context *context, uint64_t lock)
{
    if (LIKELY(try_lock(context, lock)))
        note_lock_taken(hit_of(context), lock);
    else if (!hit_wait_for_lock(context, lock))
        return false;
    /* Whoever had the lock may have made its global grow. */
    return LIKELY(platform_catch_up()) || hit_abandon_lock(lock);
}

HOT void hit_unlock(uint64_t lock)
{
    STORE_RELEASE(*lock_word(lock), 0);
}

HOT void hit_count_action(struct context *context)
{
    if (UNLIKELY(--hit_of(context)->actions < 0))
        error_raise(context, FAILURE_FATAL, "MAXACTION exceeded");
}

HOT void hit_nest(struct context *context)
{
    if (UNLIKELY(++hit_of(context)->nesting > core_settings.nesting_limit))
        error_raise(context, FAILURE_ERROR, "MAXNESTING exceeded");
    else
        hit_count_action(context);
}

HOT void hit_unnest(struct context *context)
{
    hit_of(context)->nesting--;
}

/* A handler's records become visible together, so that other threads' lines do not fall between them. */
HOT void hit_publish(struct context *context)
{
    struct hit *hit = hit_of(context);
    if (!hit->unpublished)
        return;
    struct worker *worker = worker_of(context);
    STORE_RELEASE(worker->ring_head, worker->ring_head + hit->unpublished);
    hit->unpublished = 0;
}

enum {
    PREFETCH_WORDS = 64,
    ENOUGH_PASSES = 16,
};

static inline uint64_t ring_words(uint32_t ring)
{
    return (uint64_t)RING_WORDS << core_settings.ring_growth >> (ring & RING_HALVINGS_MASK);
}

static inline word_t *ring_word(uint32_t ring, uint64_t position)
{
    return region_at((ring & ~(uint32_t)RING_HALVINGS_MASK) +
                     (position & (ring_words(ring) - 1)) * sizeof(word_t));
}

/* The controller has finished reading all that lies before the tail. */
static inline bool has_room(struct context *context, uint64_t words)
{
    const struct worker *worker = worker_of(context);
    return worker->ring_head + hit_of(context)->unpublished + words - LOAD_ACQUIRE(worker->ring_tail) <=
           ring_words(worker->ring);
}

/* One whole pass of the controller's empties a ring. One that stays full through many has been written over,
 * and is not waited for again. */
static COLD bool wait_for_room(struct context *context, uint64_t words)
{
    struct hit *hit = hit_of(context);
    /* A hit's records stay together, unless they alone would overfill the ring. */
    if (hit->unpublished + words > ring_words(worker_of(context)->ring))
        hit_publish(context);
    for (;;) {
        uint32_t passes = LOAD_ACQUIRE(region_header()->passes);
        if (has_room(context, words))
            return true;
        if (!hit->full_since)
            hit->full_since = passes + UINT64_C(1);
        if ((uint32_t)(passes + 1 - hit->full_since) >= ENOUGH_PASSES ||
            !LOAD_UNORDERED(region_header()->wait_when_full) || !platform_wait_for_room(context))
            return false;
    }
}

/* The controller may go on reading the old ring, which no longer changes. */
static COLD bool replace_ring(struct context *context, uint64_t least_words)
{
    struct worker *worker = worker_of(context);
    uint32_t ring = 0;
    while (ring_words(ring + 1) >= least_words && ring_words(ring + 1) >= FEWEST_RING_WORDS)
        ring++;
    offset_t start = pool_take(ring_words(ring) * sizeof(word_t));
    if (!start)
        return false;
    ring += (uint32_t)start;
    uint64_t end = worker->ring_head + hit_of(context)->unpublished;
    for (uint64_t left =
             worker->ring ? smaller(end - LOAD_ACQUIRE(worker->ring_tail), ring_words(worker->ring)) : 0;
         left; left--)
        *ring_word(ring, end - left) = *ring_word(worker->ring, end - left);
    STORE_RELEASE(worker->ring, ring);
    return true;
}

/* Where whole rings for all workers would take much of the region, each starts small. It grows whenever it is
 * full, as long as that leaves a quarter of the region to the arrays. */
static COLD bool grow_ring(struct context *context, uint64_t words)
{
    const struct region_header *header = region_header();
    uint32_t ring = worker_of(context)->ring;
    uint64_t quarter = (core_settings.region_mask + 1) / 4;
    uint64_t wanted = ring ? smaller(4 * ring_words(ring), ring_words(0)) : ring_words(0);
    if (!ring && LOAD_UNORDERED(header->worker_count) * wanted * sizeof(word_t) > quarter)
        wanted = 0;
    if (ring && (!(ring & RING_HALVINGS_MASK) ||
                 LOAD_UNORDERED(header->pool_next) + wanted * sizeof(word_t) > 3 * quarter))
        wanted = 0;
    if (wanted > words && replace_ring(context, wanted))
        return true;
    return (!ring || ring_words(ring) < words) &&
           replace_ring(context, words + (ring ? ring_words(ring) : 0));
}

static bool make_room(struct context *context, uint64_t words)
{
    if (words > RING_WORDS)
        return false;
    const struct worker *worker = worker_of(context);
    while (UNLIKELY(!worker->ring || !has_room(context, words))) {
        if (grow_ring(context, words))
            continue;
        if (!worker->ring || words > ring_words(worker->ring) || !wait_for_room(context, words))
            return false;
    }
    hit_of(context)->full_since = 0;
    return true;
}

uint64_t moment_after(struct context *context, uint64_t earlier)
{
    uint64_t now = (uint64_t)builtin_steady_clock(context);
    return now > earlier ? now : earlier + 1;
}

void ring_write(struct context *context, const struct record *record)
{
    struct hit *hit = hit_of(context);
    struct worker *worker = worker_of(context);
    uint64_t words = record->words;
    if (!make_room(context, words)) {
        worker->losses[LOSS_RECORD]++;
        return;
    }
    if (!hit->unpublished) {
        /* In a split run this still says that there is output, and completes the thread's earlier stores. */
        uint64_t drawn = FETCH_AND_ADD(region_header()->sequence, 1);
        hit->sequence = core_settings.is_split ? moment_after(context, hit->sequence) : drawn;
    }

    uint32_t ring = worker->ring;
    uint64_t start = worker->ring_head + hit->unpublished;
#ifndef __bpf__
    /* The reader had these lines last, and the next hit's atomic addition would wait for them. */
    cpu_prefetch_for_writing(ring_word(ring, start + PREFETCH_WORDS));
#endif
    for (uint64_t i = 0; i < words; i++)
        *ring_word(ring, start + i) = ((const word_t *)record)[i];
    *ring_word(ring, start + offsetof(struct record, sequence) / 8) = hit->sequence;
    hit->unpublished += words;
}

void record_emit(struct context *context, struct record *record, uint64_t format, uint64_t words)
{
    record->words = (uint32_t)words;
    record->format = (uint32_t)format;
    platform_emit(context, record);
}
