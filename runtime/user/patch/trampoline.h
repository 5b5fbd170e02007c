/* The machine code for one mapping of a planned file: a trampoline for each window, and the jumps to them. */
#pragma once

#include "runtime/user/patch/plan.h"

struct placement {
    const struct bundle_image *agent;
    uint64_t agent_address;
    uint64_t bias;    /* of the file */
    uint64_t address; /* of the trampolines */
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

struct trampolines {
    uint64_t address, size;
    struct bundle_bytes code;
    VECTOR(struct patch) patches;
    VECTOR(struct operand_load) loads;
};

/* False if something is out of a jump's reach. */
bool trampolines_build(struct arena *arena, const struct file_plan *plan, const struct placement *placement,
                       struct trampolines *trampolines);
