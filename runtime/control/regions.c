#include "runtime/control/session.h"

uint64_t regions_losses(const struct session *session, enum loss loss)
{
    uint64_t total = 0;
    vector_each(region, &session->regions)
        total += region_losses(*region, loss);
    return total;
}

uint64_t regions_errors(const struct session *session)
{
    uint64_t total = 0;
    vector_each(region, &session->regions)
        total += LOAD_ACQUIRE((*region)->header->errors);
    return total;
}

uint64_t regions_most_used(const struct session *session)
{
    uint64_t most = 0;
    vector_each(region, &session->regions) {
        uint64_t used = LOAD_ACQUIRE((*region)->header->pool_next);
        most = used > most ? used : most;
    }
    return most;
}

bool regions_share_stop(const struct session *session)
{
    bool is_asked = false;
    vector_each(region, &session->regions)
        is_asked |= LOAD_ACQUIRE((*region)->header->stop) != STOP_NONE;
    vector_each(region, &session->regions)
        if (is_asked)
            COMPARE_AND_SWAP((*region)->header->stop, STOP_NONE, STOP_EXIT);
    return is_asked;
}

const struct region *regions_with_maps(const struct session *session)
{
    return session->bundle->maps_runtime == session->bundle->runtime ? &session->region
                                                                     : &session->programs.region;
}
