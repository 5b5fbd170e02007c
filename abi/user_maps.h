/* What tscript publishes in the region about the files that processes have mapped, so that a handler
 * on any runtime can unwind a stack and name an address.
 *
 * Nothing is ever taken back, so names outlast their process. Each part is complete before an offset leads to
 * it, except that an image's tables come later, while it `is_unread`. */
#pragma once

#include "abi/common.h"

enum {
    MAPS_PROCESSES = 1 << 14,
    MAPS_PROBES = 8, /* a process is in one of this many slots, from its id on */
    MAPS_BUCKETS = 1 << 14,
    MAPS_GRANULE_BITS = 21,
    MAPS_REQUESTS = 256,
    MAPS_FILES = 1024,
    MAPS_MISSES = 4096,
    MAPS_RECENT_RULES = 4096,
    MAPS_MISS_BITS = 16,
    /* Where two processes have different things at one address, stacks tell them apart by a tag in these
     * bits. */
    MAPS_TAG_SHIFT = 48,
    MAPS_LAST_TAG = 0x7ffe,
    MAPS_SCRIPT_TAG = 0x7fff, /* no address, but a frame of abi/script_frames.h */
};

enum stack_cut {
    CUT_AT_LIMIT,
    CUT_BY_FAILURE,
    CUT_KINDS,
};

struct user_maps {
    uint32_t files[MAPS_FILES]; /* by inode number: struct user_code */
    uint64_t cuts[CUT_KINDS];
    uint64_t unread; /* the number of such images */
    /* Where no ptrace holds a process until its files are in, a uprobe's handler waits for them itself. */
    uint64_t patience;                /* in nanoseconds, or 0 */
    uint64_t rounds;                  /* rises each time that all of the kernel's reports are in */
    uint32_t misses[MAPS_MISSES];     /* hashes of places that were waited for in vain */
    uint32_t requests[MAPS_REQUESTS]; /* ids of processes in which a handler has met an unknown address */
    /* Each has its id in the upper half, and the offset of its struct user_layout. */
    uint64_t processes[MAPS_PROCESSES];
    /* By granule of addresses: struct user_link, of all mappings there have been. */
    uint32_t buckets[MAPS_BUCKETS];
    /* By a hash of an image and a distance, which saves a search. Each has the hash's upper half, and a rule.
     */
    uint64_t recent_rules[MAPS_RECENT_RULES];
    uint32_t script_frames; /* struct script_frames, once there is an interpreter */
};

/* Rows that each start with a 32-bit distance from the mapping's start, and are sorted by it. */
struct user_table {
    uint32_t start, count;
};

struct user_image {
    uint64_t checksum; /* of its code */
    uint64_t is_unread;
    int64_t awaited_until;    /* by the steady clock */
    uint32_t path, base_name; /* offsets of NUL-terminated texts, as all names here are */
    uint32_t interpreter;     /* struct interpreter_layout, if the file is one */
    uint32_t is_adapter;
    struct user_table rules, symbols, lines;
};

struct user_mapping {
    uint64_t low, high, bias;
    uint32_t image, tag;
};

/* A segment of code in a file that has an image. */
struct user_code {
    uint64_t inode, file_size;
    uint64_t start, end;         /* in the file */
    struct user_mapping mapping; /* as it would be with the file's first byte at address 0 */
    uint32_t next;
};

struct user_link {
    uint32_t mapping, next;
};

struct user_layout {
    uint32_t count;
    uint32_t mappings[]; /* by address */
};

/* A rule says how to get from a frame to its caller's. All but these two are the machine's own. */
enum {
    RULE_NONE, /* the frame pointer may help */
    RULE_OUTERMOST,
};

struct unwind_row {
    uint32_t distance, rule;
};

struct symbol_row {
    uint32_t distance, size, name;
};

struct line_row {
    uint32_t distance, line, file; /* line 0 is a gap */
};
