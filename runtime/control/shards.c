/* The controller's half of the epoch protocol. hit_enter() and agent_enter() are the other half. */
#include "runtime/control/session.h"
#include "support/system/clock.h"

/* A thread that is stopped inside a handler is left behind after this long, and merged on a later round. */
#define HIT_PATIENCE SECOND

static bool has_shards(const struct session *session)
{
    return session->bundle->worker_size > sizeof(struct worker);
}

static uint64_t pools_used(const struct session *session)
{
    uint64_t total = 0;
    vector_each(region, &session->regions)
        total += LOAD_ACQUIRE((*region)->header->pool_next);
    return total;
}

static void publish(struct session *session, uint32_t epoch)
{
    vector_each(region, &session->regions)
        STORE_RELEASE((*region)->header->epoch, epoch);
    FULL_BARRIER();
    session->backend->barrier(session);
}

/* Waits for a hit that may be in `epoch`, and returns what the worker is busy with then. Only that look
 * counts: a later hit may name the old epoch for a moment, but it will not work in it. */
static uint32_t wait_for_hit(struct session *session, const struct worker *worker, uint32_t epoch,
                             int64_t *patience)
{
    for (int attempt = 0;; attempt++) {
        uint32_t busy = LOAD_ACQUIRE(worker->busy);
        if ((busy != epoch && busy != EPOCH_ENTERING) || *patience <= 0)
            return busy;
        /* The hit may be waiting for room in its ring, and slow output is not its fault. Each turn still
         * costs something, since other threads can print for ever. */
        int64_t start = clock_now();
        if (!drain_rings(session) && attempt > 100)
            clock_sleep(20 * MICROSECOND);
        int64_t spent = clock_now() - start;
        *patience -= spent < 5 * MILLISECOND ? spent : 5 * MILLISECOND;
    }
}

void shards_start(struct session *session)
{
    handlers_scatter(session);
    session->epoch = EPOCH_FIRST;
    session->merged_at = pools_used(session);
    vector_each(region, &session->regions)
        STORE_RELEASE((*region)->header->epoch, session->epoch);
}

static void merge_epoch(struct session *session, const struct region *region, uint32_t old, int64_t *patience)
{
    for (uint32_t i = 0; i < region_worker_count(region); i++) {
        uint32_t busy = wait_for_hit(session, region_worker(region, i), old, patience);
        if (busy == EPOCH_IDLE || (busy != EPOCH_ENTERING && (busy ^ old) & 1))
            handlers_merge(session, region, region_worker_offset(region, i), old & 1);
    }
}

void shards_merge(struct session *session)
{
    if (!has_shards(session) || !session->epoch)
        return;
    uint32_t old = session->epoch;
    session->epoch = old == UINT32_MAX ? EPOCH_FIRST : old + 1;
    publish(session, session->epoch);
    int64_t patience = HIT_PATIENCE;
    vector_each(region, &session->regions)
        merge_epoch(session, *region, old, &patience);
    session->merged_at = pools_used(session);
}

/* Many threads can each hold a copy of the same keys. Merging lets them reuse that memory. */
void shards_merge_if_crowded(struct session *session)
{
    if (pools_used(session) - session->merged_at > session->region.size / 32)
        shards_merge(session);
}

void shards_stop(struct session *session)
{
    if (!session->epoch || !bundle_has_events(session->bundle))
        return;
    publish(session, EPOCH_IDLE);
    int64_t patience = HIT_PATIENCE;
    vector_each(region, &session->regions)
        for (uint32_t i = 0; i < region_worker_count(*region); i++)
            wait_for_hit(session, region_worker(*region, i), session->epoch, &patience);
    session->hits_are_over = true;
    vector_each(region, &session->regions)
        for (uint32_t i = 0; has_shards(session) && i < region_worker_count(*region); i++)
            for (uint32_t side = 0; side < 2; side++)
                handlers_merge(session, *region, region_worker_offset(*region, i), side);
}
