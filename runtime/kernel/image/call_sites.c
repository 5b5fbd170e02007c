/* Has uprobes put around the call instruction that a tail call will return to. The other half is
 * runtime/kernel/attach/call_sites.c. */
#include "runtime/core/context/calls.h"
#include "runtime/core/context/tail_calls.h"
#include "runtime/core/context/user_maps.h"
#include "runtime/kernel/image/claim.h"

enum {
    /* These last for some seconds, and stay well within the steps that BPF allows a hit. */
    MOST_ATTEMPTS = 1 << 20,
    PAUSES_PER_ATTEMPT = 8,
};

static inline struct call_site *site_at(uint64_t key, uint64_t way)
{
    uint64_t number = ((key >> 32) * CALL_SITE_WAYS + way % CALL_SITE_WAYS) % CALL_SITES;
    return region_at(core_settings.call_sites + offsetof(struct call_sites, sites) +
                     number * sizeof(struct call_site));
}

static inline struct call_sites *all_sites(void)
{
    return region_at(core_settings.call_sites);
}

/* An answer that is pushed out is only asked for again. NULL if there is no room. */
static struct call_site *ask(struct context *context, uint64_t key, uint64_t return_address)
{
    uint64_t turn = LOAD_UNORDERED(all_sites()->doorbell);
    for (uint64_t attempt = 0; attempt < UINT64_C(2) * CALL_SITE_WAYS; attempt++) {
        struct call_site *site = site_at(key, turn + attempt);
        uint64_t old = LOAD_UNORDERED(site->key);
        bool is_available =
            !old || (attempt >= CALL_SITE_WAYS && (old & CALL_SITE_STATE_MASK) > CALL_SITE_ASKED);
        if (!is_available || COMPARE_AND_SWAP(site->key, old, key | CALL_SITE_CLAIMED) != old)
            continue;
        site->return_address = return_address;
        site->pid = (uint32_t)builtin_pid(context);
        site->probe = (uint32_t)hit_of(context)->handler;
        site->asked_at = builtin_steady_clock(context);
        STORE_RELEASE(site->key, key | CALL_SITE_ASKED);
        FETCH_AND_ADD(all_sites()->doorbell, 1);
        return site;
    }
    return NULL;
}

static COLD uint64_t await_answer(struct context *context, uint64_t key, const struct call_site *site)
{
    for (uint64_t attempt = 0; attempt < MOST_ATTEMPTS; attempt++) {
        uint64_t state = LOAD_ACQUIRE(site->key) ^ key;
        if (state > CALL_SITE_ASKED)
            return state == CALL_SITE_PROBED ? FOLLOWED_BLINDLY : FOLLOWED_NEVER;
        if ((state == CALL_SITE_ASKED &&
             builtin_steady_clock(context) - site->asked_at > all_sites()->patience) ||
            LOAD_UNORDERED(region_header()->stop) || !platform_wait_for_maps(context))
            break;
#pragma clang loop unroll(full)
        for (int i = 1; i < PAUSES_PER_ATTEMPT; i++)
            platform_give_way(context);
    }
    return FOLLOWED_NOT_NOW;
}

enum followed platform_follow(struct context *context, uint64_t target, uint64_t return_address)
{
    (void)target;
    uint64_t key =
        call_tag((int64_t)hit_of(context)->handler, builtin_pid(context), (int64_t)return_address) &
        ~(uint64_t)CALL_SITE_STATE_MASK;
    const struct call_site *site = NULL;
#pragma clang loop unroll(full)
    for (uint64_t way = 0; way < CALL_SITE_WAYS; way++) {
        uint64_t state = LOAD_ACQUIRE(site_at(key, way)->key) ^ key;
        if (state == CALL_SITE_PROBED)
            return FOLLOWED_BLINDLY;
        site = state <= CALL_SITE_STATE_MASK ? site_at(key, way) : site;
    }
    site = site ? site : ask(context, key, return_address);
    return site ? (enum followed)await_answer(context, key, site) : FOLLOWED_NOT_NOW;
}

/* A uprobe runs one handler, which can end only its own calls. */
HOT uint64_t platform_chain_number(struct context *context)
{
    return hit_of(context)->handler;
}
