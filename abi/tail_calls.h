/* How a hit asks for a tail call to be followed. runtime/core/context/tail_calls.c describes the whole. */
#pragma once

#include "abi/common.h"

enum followed {
    FOLLOWED_NOT_NOW,
    FOLLOWED_NEVER,
    FOLLOWED_BLINDLY, /* its end will be seen, but not each jump on the way */
    FOLLOWED_CLOSELY,
};

/* ---- In a process ---- */

/* The agent has a table of the supervisor's answers. Each is an address, shifted, with an enum followed. */
enum {
    ANSWER_SHIFT = 2,
    ANSWER_WAYS = 8,
    ANSWER_ROWS = 512,
};

static inline uint64_t answer_row(uint64_t address)
{
    return (address * UINT64_C(0x9fb21c651e98df25) >> 40) % ANSWER_ROWS;
}

/* The agent's function for the exits of the functions that tail calls lead to */
#define CALLEE_EXIT_HANDLER "script_callee_exit"

/* ---- In the kernel ---- */

enum call_site_state {
    CALL_SITE_FREE,
    CALL_SITE_CLAIMED, /* a hit is filling it in */
    CALL_SITE_ASKED,
    CALL_SITE_PROBED,
    CALL_SITE_REFUSED,
};

enum {
    CALL_SITE_STATE_MASK = 7,
    CALL_SITE_WAYS = 4,
    CALL_SITES = 4096,
};

/* A request for uprobes around one call instruction, and then its answer. */
struct call_site {
    uint64_t key; /* a hash of the next three, with an enum call_site_state */
    uint64_t return_address;
    uint32_t pid, probe;
    int64_t asked_at;
};

struct call_sites {
    uint64_t doorbell; /* rises with each request */
    int64_t patience;  /* how long after its asking a request is waited for, in nanoseconds */
    struct call_site sites[CALL_SITES];
};
