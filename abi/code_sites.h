/* The `detail` of a marker probe that sits on a program's own instructions: a function's entry, its exits or
 * a statement. The compiler has found them, so the runtime needs no debuginfo.
 *
 * It is a run of NUL-terminated texts: the version, the checksum of the file's code, and then for each site
 * its address, its turn, its function's name, its probe point, and its operands as a marker would have them.
 */
#pragma once

#include "abi/bundle.h"

/* The order in which the probes on one instruction run. */
enum code_turn {
    TURN_ENTRY,
    TURN_STATEMENT,
    TURN_EXIT,
};

struct code_site {
    uint64_t address;
    uint64_t turn;
    const char *name, *point, *operands;
};

typedef VECTOR(struct code_site) code_site_list;

enum {
    /* A bit of `attachment.operands`: the handler reads the site's probe point. */
    WANTS_POINT_BIT = 49
};

struct bundle_bytes code_sites_encode(struct arena *arena, uint64_t checksum, const code_site_list *sites);
/* The texts point into `detail`. False if it is malformed, or of another version. */
bool code_sites_decode(struct arena *arena, struct bundle_bytes detail, uint64_t *checksum,
                       code_site_list *sites);
