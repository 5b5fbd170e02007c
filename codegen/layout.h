/* Where each global lives in the region and in the shards. */
#pragma once

#include "abi/bundle.h"
#include "abi/globals.h"
#include "lang/check/program.h"

struct global_layout {
    struct shape shape;
    offset_t offset;       /* of the value, or of an array's table */
    uint64_t shard_offset; /* the same within a shard, if it is sharded */
    uint64_t lock;         /* if it is locked */
    bool is_striped;       /* STRIPES tables follow its own, and it has as many locks */
};

struct layout {
    struct global_layout *globals; /* by their number */
    uint64_t shard_size;
};

/* Needs the bundle's string limit. Sets its sizes and its list of globals. `limits_entries` is
 * -DMAXMAPENTRIES. */
struct layout layout_state(const struct program *program, bool limits_entries, struct bundle *bundle);
