/* What the loaders of the kernel runtimes and a bundle's code must agree on. The rule of abi.h holds here
 * too. */
#pragma once

#include "bundle/abi.h"

enum {
    /* A task, a soft interrupt, an interrupt and an NMI can each be in a handler on one CPU. Worker number
     * CPU * WORKERS_PER_CPU + N is the Nth that a hit on that CPU tries to claim. */
    WORKERS_PER_CPU = 4,
    FUNCTION_ARGUMENTS = 6, /* those that are passed in registers */
    RETURN_OPERAND = MAX_OPERANDS - 1,
    PT_REGS_WORDS = 21,
    TASK_NAME_BYTES = 16,
};

/* Indexes into x86-64's struct pt_regs. */
enum saved_register {
    SAVED_R15,
    SAVED_R14,
    SAVED_R13,
    SAVED_R12,
    SAVED_RBP,
    SAVED_RBX,
    SAVED_R11,
    SAVED_R10,
    SAVED_R9,
    SAVED_R8,
    SAVED_RAX,
    SAVED_RCX,
    SAVED_RDX,
    SAVED_RSI,
    SAVED_RDI,
    SAVED_ORIG_RAX,
    SAVED_RIP,
    SAVED_CS,
    SAVED_FLAGS,
    SAVED_RSP,
    SAVED_NONE = 0xff,
};

/* How to fetch one operand of a marker: number + base + index * scale, read from memory if `is_memory`. */
struct site_operand {
    int64_t number;
    uint8_t base, index, scale; /* the first two are enum saved_register */
    uint8_t is_memory, size, is_signed, shift;
    uint8_t unused;
};

/* A marker site that a uprobe sits on, in the region. Its name and provider follow, as `context.site` has
 * them. */
struct uprobe_site {
    uint64_t wanted, bad; /* bit per operand */
    struct site_operand operands[MAX_OPERANDS];
};

struct kernel_symbol {
    uint64_t address;
    uint32_t size, name; /* the offset of its NUL-terminated name */
};

/* A BPF image is a list of functions, one per symbol. A call, or the address of a callback, has the number of
 * its target's symbol. A handler HANDLER has a program HANDLER.WAY for each way to attach it. */
#define BPF_CALLBACK_PREFIX "callback"
#define BPF_READER "script_read_kernel" /* takes an offset in the region, an address and a size */
