/* The machine code for one mapping of a planned file: copies of the instructions that move, with each site's
 * code in front of its instruction, and the jumps to them. */
#pragma once

#include "abi/bundle.h"
#include "abi/inprocess/heap_gate.h"
#include "arch/patch/room.h"

/* A function of the adapter that runs on each entry to one of the interpreter's. */
struct entry_hook {
    const char *function;
    uint64_t address; /* of that function */
    uint64_t handler; /* in the adapter */
    uint64_t gate;    /* a byte in the adapter, which it clears when it needs no more calls; or 0 */
    bool averts_hazard;
    /* A hook with such a gate may also make the call itself. It then returns true, and leaves the result in
     * place of the first argument. */
    struct heap_gate heap;
};

struct planned_site {
    uint64_t address;
    size_t order;                        /* among the sites at one address */
    const struct marker *marker;         /* NULL at a function that the supervisor hooks for itself */
    text_list handlers;                  /* symbols of the agent, in the order to run them */
    uint64_t operands;                   /* as in an attachment, for all the handlers */
    const struct entry_hook *entry_hook; /* instead of handlers */
    const char *otherwise;               /* for a hook: what its loss means */
    bool may_fail;                       /* only wildcards ask for it */
    bool ends_pending_calls;             /* it is an exit of a callee, and no probe's own site */
};

typedef VECTOR(struct planned_site) planned_site_list;

/* What to do to a file, wherever it is mapped. */
struct patch_plan {
    const struct elf_file *file;
    planned_site_list sites; /* by address */
    move_list moves;         /* what room_make() gave for them */
};

struct extent {
    uint64_t address, size;
};

typedef VECTOR(struct extent) extent_list;

struct placement {
    const struct bundle_image *agent;
    uint64_t agent_address;
    uint64_t needs;   /* the bundle's */
    uint64_t alive;   /* the liveness word */
    uint64_t adapter; /* the bias of the file's adapter */
    uint64_t process; /* its struct agent_process */
    uint64_t bias;    /* of the file */
    uint64_t address; /* of the trampolines */
    extent_list free; /* where relay pages may go */
    bool is_trial;    /* only the size is wanted, so it does not matter what is within reach */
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
struct counterpart {
    uint64_t from, to;
};

typedef VECTOR(struct counterpart) counterpart_list;

/* A page of jumps to the trampolines, for patches that can reach only certain addresses. */
struct relay_page {
    uint64_t address, size;
    uint8_t *bytes;
    const uint8_t *before; /* NULL unless it is the unused end of one of the file's own pages */
};

struct trampolines {
    uint64_t address, size;
    struct bundle_bytes code;
    uint64_t return_stub;         /* see origin.h */
    VECTOR(struct patch) patches; /* by address */
    VECTOR(struct operand_load) loads;
    VECTOR(struct relay_page) relay_pages;
    /* A goroutine in a loop without calls can be preempted only by a signal that finds it at a way out. Each
     * of these turns a nop before one into a slow instruction, to make that likely. Threads may be running.
     */
    VECTOR(struct patch) brakes;
    counterpart_list traps;   /* from where a trap that stands in for a jump leaves a thread, to the copy */
    counterpart_list inward;  /* from instructions that the patches destroy or cut off, to their copies */
    counterpart_list outward; /* from copies, islands and relays, to the file's own code */
};

/* The farthest that trampolines may lie from any part of their file, and the same for ones behind relays. */
extern const uint64_t TRAMPOLINE_REACH, TRAMPOLINE_RELAYED_REACH;

/* False if something is out of a jump's reach. */
bool trampolines_build(struct arena *arena, const struct patch_plan *plan, const struct placement *placement,
                       struct trampolines *trampolines);
/* Their relays count too. */
bool trampolines_contain(const struct trampolines *trampolines, uint64_t address);
/* Puts `patches` and `outward` in order. */
void trampolines_sort(struct trampolines *trampolines);
/* Where in the file's code a thread at `address` can go on while the patches are in place, or 0. */
uint64_t trampolines_way_out(const struct trampolines *trampolines, uint64_t address);
/* The last that starts at or before `address`, or NULL. */
const struct counterpart *counterpart_before(const counterpart_list *counterparts, uint64_t address);
/* The counterpart of `address`, or 0. */
uint64_t counterpart_of(const counterpart_list *counterparts, uint64_t address);
