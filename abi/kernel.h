/* What the loaders of the kernel runtimes and a bundle's code must agree on. */
#pragma once

#include "abi/common.h"

enum {
    /* A task, a soft interrupt, an interrupt and an NMI can each be in a handler on one CPU. Worker number
     * CPU * WORKERS_PER_CPU + N is the Nth that a hit on that CPU tries to claim. */
    WORKERS_PER_CPU = 4,
    FUNCTION_ARGUMENTS = 6, /* those that every machine passes in registers */
    RETURN_OPERAND = MAX_OPERANDS - 1,
    TASK_NAME_BYTES = 16,
};

/* In place of a saved register of arch/arch.h */
enum {
    SAVED_NONE = 0xff
};

/* How to fetch one operand of a marker: number + base + index * scale, read from memory if `is_memory`. */
struct site_operand {
    int64_t number;
    uint8_t base, index, scale; /* the first two are saved registers */
    uint8_t is_memory, size, is_signed, shift;
    uint8_t index_width;
};

/* A marker site that a uprobe sits on, in the region. Its name and provider follow, as `context.site` has
 * them. */
struct uprobe_site {
    uint64_t wanted, bad; /* bit per operand */
    struct site_operand operands[MAX_OPERANDS];
    uint64_t signature;
};

/* The cookie of a uprobe's BPF link is the offset of its site. A link with several sites has the offset of a
 * table of theirs instead, with the number of its 32-bit rows in the upper half. A site's row is its address
 * modulo SITE_OFFSET_SPAN, which is the same wherever the file is mapped, and then modulo that number. */
enum {
    SITE_ROWS_SHIFT = 32,
    SITE_OFFSET_SPAN = 4096,
};

/* The table is sorted by address. Behind it lies an index by name: symbol_index_size() words of 32 bits, each
 * 0 or a symbol's number plus one, to be probed in turn from symbol_hash(). */
struct kernel_symbol {
    uint64_t address;
    /* `name` is the offset of a NUL-terminated name. The module's follows it, and a byte of enum symbol_role
     * comes before. */
    uint32_t size, name;
};

enum symbol_role {
    SYMBOL_ORDINARY,
    SYMBOL_OF_TRACING, /* runs between a probe and its handler */
};

static inline uint64_t symbol_index_size(uint64_t symbol_count)
{
    return symbol_count * 3 / 2 + 1;
}

static inline uint32_t symbol_hash(const char *name)
{
    uint32_t hash = 0;
    for (; *name; name++)
        hash = (hash ^ (uint8_t)*name) * 16777619U;
    return hash;
}

/* A read of no bytes at this address gives the controller the address of its own task. */
#define READ_OWN_TASK UINT64_C(0x7461736b)

enum {
    MAX_COUNTERS = 16
};

#define ARGUMENT_BITS ((UINT64_C(1) << FUNCTION_ARGUMENTS) - 1)
#define REGISTER_BITS ((UINT64_C(1) << WRITES_REGISTERS_BIT) - (UINT64_C(1) << FIRST_REGISTER_BIT))

/* A BPF image is a list of functions, one per symbol. A call, or the address of a callback, has the number of
 * its target's symbol. A handler HANDLER has a program HANDLER.WAY for each way to attach it. */
#define BPF_CALLBACK_PREFIX "callback"
#define BPF_READER "script_read_kernel" /* takes an offset in the region, an address and a size */
/* For a kprobe at a function's start. It keeps the arguments for a kretprobe, which the kernel does not give
 * them. The cookie of both has the probe's number in its upper half, and in its lower the offset of a table
 * that takes this share of the region. */
#define BPF_KEEPER "script_keep_arguments"
enum {
    KEPT_PROBE_SHIFT = 32,
    KEPT_SHARE = 256,
};
/* Where an instruction loads this number, the loader puts the array of counters: MAX_COUNTERS for each CPU.
 */
#define BPF_COUNTERS 0x636f756e74657273
/* An instruction that loads the address of a region has one of these in place of its map. */
enum bpf_region {
    BPF_OWN_REGION,
    BPF_PROGRAMS_REGION,
};
/* In place of a call of this helper, the loader puts the number of the probe, and the program then serves
 * only that one. A kprobe's program has the number in its cookie instead. */
enum {
    BPF_OWN_PROBE = 65535
};
/* What codegen/bpf adds to the operands that it tells a program's entry to fetch. */
#define BPF_WANTS_ORIGIN (UINT64_C(1) << 63)
#define BPF_IS_RETURN (UINT64_C(1) << 62)
