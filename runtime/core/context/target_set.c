/* The targets and their descendants, as a bit for each process id, so that asking takes no lock. */
#include "runtime/core/process.h"

static inline uint64_t *word_for(int64_t pid)
{
    return region_aligned_at(region_header()->target_set + (uint64_t)pid / 64 * sizeof(uint64_t));
}

HOT int64_t builtin_is_target(struct context *context, int64_t pid)
{
    (void)context;
    return (uint64_t)pid < PID_LIMIT && LOAD_UNORDERED(*word_for(pid)) >> ((uint64_t)pid % 64) & 1;
}

void builtin_set_is_target(struct context *context, int64_t pid, int64_t is_member)
{
    while (pid > 0 && pid < PID_LIMIT && builtin_is_target(context, pid) != (is_member != 0)) {
        uint64_t old = LOAD_UNORDERED(*word_for(pid));
        uint64_t bit = UINT64_C(1) << (uint64_t)pid % 64;
        COMPARE_AND_SWAP(*word_for(pid), old, is_member ? old | bit : old & ~bit);
    }
}
