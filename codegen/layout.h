/* Where each global lives in the region and in the shards. */
#pragma once

#include "abi/globals.h"
#include "codegen/codegen.h"

struct global_layout {
    struct shape shape;
    offset_t offset;       /* of the value, or of an array's table */
    uint64_t shard_offset; /* the same within a shard, if it is sharded */
    uint64_t lock;         /* if it is locked */
    bool is_striped;       /* STRIPES tables follow its own, and it has as many locks */
    /* In a split run, for a global that handlers in programs use. See split/split.h. */
    bool is_carried;        /* it is plain or sharded */
    bool is_in_programs;    /* it is locked */
    bool is_read_in_kernel; /* it is that, and the kernel's handlers read it there */
};

struct layout {
    struct global_layout *globals; /* by their number */
    uint64_t shard_size;
};

/* For a global that is locked. */
bool layout_has_stripes(const struct program *program, const struct variable *global,
                        const struct limits *limits);
/* Needs the bundle's runtimes and string limit. Sets its sizes and its list of globals. */
struct layout layout_state(const struct program *program, const struct limits *limits, struct bundle *bundle);
