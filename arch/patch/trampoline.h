/* The machine code for one mapping of a planned file: copies of the instructions that move, with each site's
 * code in front of its instruction, and the jumps to them. */
#pragma once

#include "runtime/inprocess/plan.h"

struct placement {
    const struct bundle_image *agent;
    uint64_t agent_address;
    uint64_t needs;         /* the bundle's */
    uint64_t alive;         /* the liveness word */
    uint64_t adapter;       /* the bias of the file's adapter */
    uint64_t hooks_running; /* a count of the threads that are in one of its entry hooks */
    uint64_t bias;          /* of the file */
    uint64_t address;       /* of the trampolines */
};

struct patch {
    uint64_t address;
    uint8_t size;
    uint8_t before[8], after[8];
};

/* An instruction that reads a marker's operand from memory. If it faults, the operand is marked bad. */
struct operand_load {
    uint64_t address, next;
    unsigned operand;
};

/* Two addresses at which a thread is in the same state, so that it can be put from one to the other. */
struct twin {
    uint64_t from, to;
};

typedef VECTOR(struct twin) twin_list;

struct trampolines {
    uint64_t address, size;
    struct bundle_bytes code;
    VECTOR(struct patch) patches; /* by address */
    VECTOR(struct operand_load) loads;
    twin_list inward;  /* from instructions that the patches destroy or cut off, to their copies */
    twin_list outward; /* from copies and islands, to the file's own code */
};

/* False if something is out of a jump's reach. */
bool trampolines_build(struct arena *arena, const struct file_plan *plan, const struct placement *placement,
                       struct trampolines *trampolines);
/* The twin of `address`, or 0. */
uint64_t twin_find(const twin_list *twins, uint64_t address);
