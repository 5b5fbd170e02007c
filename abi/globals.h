/* What generated code and the core agree on. Both travel in the same bundle, so this may change freely. */
#pragma once

#include "abi/cgroups.h"
#include "abi/common.h"
#include "abi/directive.h"

/* Where BPF finds a task's ids and its parent's. A module has the kernel's headers instead. */
struct task_offsets {
    uint64_t real_parent, group_leader, thread_pid; /* in struct task_struct */
    uint64_t level, numbers;                        /* in struct pid */
    uint64_t number_size;
    uint64_t cred, euid, egid;
};

/* Where the calls in progress are kept. runtime/core/context/calls.c describes it. */
struct call_table {
    offset_t start;
    uint64_t root_count; /* of buckets; a power of two */
    uint64_t most_buckets;
    uint64_t slot_size;
    uint64_t head_size;  /* of what a slot has before its values */
    uint64_t long_count; /* in each slot, before its strings */
};

enum {
    CALL_WAYS = 8,
    CALL_BUCKET_HEAD = 128,
    CALL_HEAD_BYTES = 16,
    PENDING_CALL_HEAD_BYTES = 72,
};

/* Where runtime/core/context/loops.c keeps its marks. */
struct loop_table {
    offset_t start;
    uint64_t row_count; /* a power of two */
};

enum {
    LOOP_WAYS = 8,
    LOOP_ROW_BYTES = LOOP_WAYS * sizeof(uint64_t),
};

/* The table's own state takes the room of one. */
static inline uint64_t call_bucket_size(const struct call_table *table)
{
    return CALL_BUCKET_HEAD + CALL_WAYS * table->slot_size;
}

/* Constants of one script. Generated code defines `core_settings`. */
struct core_settings {
    uint64_t region_mask;
    uint64_t string_limit;
    uint64_t shard_size;
    uint64_t map_limit; /* the most entries in an array of no declared size */
    uint64_t error_limit;
    uint64_t action_limit, nesting_limit;
    uint64_t lock_count, worker_size, ring_growth;
    uint64_t backtrace_limit;
    uint64_t is_split;
    struct call_table calls;
    struct loop_table loops;
    offset_t call_sites; /* struct call_sites, or 0 */
    offset_t user_maps;  /* struct user_maps, or 0 */
    struct task_offsets task;
    struct placement_offsets placement;
};

enum failure {
    FAILURE_NONE,
    FAILURE_ERROR,
    FAILURE_FATAL, /* an error that `try` cannot catch */
    FAILURE_ABORT, /* leaves the handler without an error */
};

/* The core's part of a context. */
struct hit {
    uint64_t failure;
    uint64_t location;
    uint64_t shard;            /* for script functions */
    uint64_t last_epoch, side; /* see agent_enter() */
    uint64_t stripe;
    int64_t actions;
    uint64_t nesting;
    uint64_t walks;       /* open foreach loops */
    uint64_t unpublished; /* words in the ring that the controller cannot see yet */
    uint64_t sequence;
    uint64_t full_since;  /* `passes` plus one when the ring was found full, or 0 */
    uint64_t stuck_owner; /* held a lock for longer than we would wait */
    uint64_t stuck_lock;
    uint64_t waiting_since;
    uint64_t token_position;
    uint64_t group_count;
    uint64_t random;
    uint64_t handler;                  /* its probe's number, for tail calls and the point table */
    const struct string *point, *name; /* for pp() and pn() */
    uint64_t call_registers;           /* the address of those of a system call */
    uint64_t fetched;                  /* receives an integer from the target */
};

_Static_assert(sizeof(struct hit) <= sizeof(((struct context *)0)->core), "the context has no room");

/* Scratch memory starts with these strings. The frames of script functions follow. */
enum scratch_string {
    SCRATCH_REGISTERS, /* not a string: see context_registers() */
    SCRATCH_MESSAGE,
    SCRATCH_TOKENS,
    SCRATCH_SUBJECT, /* of the last successful match */
    SCRATCH_GROUPS,
    SCRATCH_STRINGS,
};

enum {
    MIN_STRING_LIMIT = 279 /* which leaves room for the registers */
};

/* A buffer for any string. Its spare word lets strings be copied a word at a time. */
static inline uint64_t string_buffer_size(uint64_t string_limit)
{
    return sizeof(struct string) + 8 * (string_words(string_limit) + 1);
}

/* The same for the strings in `enum scratch_string`, which must hold a message whatever the limit. */
static inline uint64_t scratch_string_size(uint64_t string_limit)
{
    return string_buffer_size(string_limit > MIN_STRING_LIMIT ? string_limit : MIN_STRING_LIMIT);
}

enum value_kind {
    VALUE_LONG,
    VALUE_STRING,
    VALUE_STAT,
    VALUE_FLOAT,
};

/* An aggregate. Its histogram's buckets follow it. */
struct statistic {
    int64_t count, sum, min, max;
    uint64_t squares_low, squares_high;
};

/* Where the stamps come from by which an array's entries keep the order of their insertion. */
enum stamp_source {
    STAMPS_OF_TABLE,
    STAMPS_OF_REGION, /* the array is in several tables */
    STAMPS_OF_CLOCK,  /* and those are in both regions of a split run */
};

/* The constant description of a global. All its fields are words, so that codegen can copy it. */
struct shape {
    uint64_t value_kind;
    uint64_t value_size; /* an aggregate ends after the last field that the script reads */
    uint64_t extractors; /* bit per enum extractor */
    uint64_t buckets_offset;
    struct buckets buckets;
    uint64_t sketch_offset; /* of its SKETCH_PAGES offsets, which come last; 0 without @percentile */
    uint64_t key_count;
    uint64_t string_keys, float_keys; /* bit per key */
    uint64_t limit;                   /* the declared size, or 0 */
    uint64_t wraps;
    uint64_t stamps; /* enum stamp_source */
    char name[32];
};

enum {
    HEAP_CLASSES = 44,
    SKETCH_BUCKETS = 64,
    SKETCH_PAGES = 2 * 58
};

/* Memory that belongs to one table. */
struct heap {
    uint32_t next, end, chunk_size;
    uint32_t free[HEAP_CLASSES];
};

/* An array. A zeroed table is empty. */
struct table {
    uint64_t index;          /* offset of the slots, with their number minus one in the upper half */
    uint32_t count;          /* entries */
    uint32_t used;           /* slots, with those of deleted entries */
    uint64_t stamp;          /* of the newest entry, unless its stamps are the region's */
    uint64_t rebuilds;       /* counted in a split run, for a reader that has no lock */
    uint32_t oldest, newest; /* only where the array wraps */
    struct heap heap;
};

/* An array that is always indexed by thread is spread over this many tables, each with its own lock. */
enum {
    STRIPES = 64,
    STRIPE_BYTES = 256
};

/* If the kernel reads the array, the word after a stripe's lock has the id of the thread that holds it. */
static inline offset_t stripe_holder_offset(uint64_t lock)
{
    return LOCKS_OFFSET + lock * LOCK_BYTES + sizeof(uint64_t);
}

_Static_assert(sizeof(struct table) <= STRIPE_BYTES, "a stripe holds a table");

/* A sort column is a key's number from 0, or one of these. */
enum {
    SORT_NONE = -1,
    SORT_VALUE = -2,
};

/* A foreach loop in progress, in scratch memory. */
struct walk {
    const struct shape *shape;
    offset_t items;
    uint64_t count;
    int64_t column;
    uint64_t descending;
};
