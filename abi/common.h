/* What a bundle's code and the runtime that loads it must agree on.
 *
 * A bundle carries its own copy of `runtime/core`, so tables, aggregates and strings may change freely. A
 * change to any file in this folder makes stored bundles outdated, as they hold its checksum. This one is
 * freestanding, for use on every runtime. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A place in the region. 0 means none. */
typedef uint64_t offset_t;

enum {
    /* Parts of a layout that are mapped separately start at multiples of this, which suits any size of page.
     */
    MAPPING_ALIGNMENT = 1 << 16,
    /* A processor fetches ahead of what it reads, as far as the end of an aligned span of this size. */
    PREFETCH_SPAN = 1 << 12,
    /* The region's size is a power of two, and offsets are masked into it. This much more is mapped after
     * it, so that no object that starts inside can end outside. */
    REGION_SLACK = 1 << 20,
    MAX_WORKERS = 1 << 15,
    MAX_OPERANDS = 12,
    MESSAGE_BYTES = 1024,
    RING_WORDS = 1 << 15, /* a whole ring, and the largest record */
    FEWEST_RING_WORDS = 1 << 7,
    RING_HALVINGS_MASK = 63,
    MAX_RING_GROWTH = 10,
    CACHE_LINE_BYTES = 64,
    LOCK_BYTES = CACHE_LINE_BYTES,
    PID_LIMIT = 1 << 22,
    /* A handler's scratch memory starts this far after its context. */
    CONTEXT_BYTES = 640,
};

/* Further bits of `attachment.operands`. With FIRST_REGISTER_BIT + N, a site stores saved register N (see
 * arch/arch.h) in word N of the scratch memory. With the other, it loads them from there afterwards. */
enum {
    FIRST_REGISTER_BIT = 16,
    WRITES_REGISTERS_BIT = 56,
};

/* How much of its register the index in a marker's operand takes */
enum index_width {
    INDEX_WHOLE,
    INDEX_SIGNED_32,
    INDEX_UNSIGNED_32,
};

/* By which tables hash their keys */
#define HASH_MULTIPLIER UINT64_C(0x9e3779b97f4a7c15)

/* Values of `region_header.epoch` and `worker.busy`. A running epoch's low bit picks the shard. */
enum {
    EPOCH_IDLE = 0,
    EPOCH_ENTERING = 1,
    EPOCH_FIRST = 2,
};

enum stop_request {
    STOP_NONE,
    STOP_EXIT,
    STOP_ERROR,
};

/* Ways to miss a hit, a record or a value. Each is counted per worker. */
enum loss {
    LOSS_REENTRY,
    LOSS_LOCK,
    LOSS_KILLED,
    LOSS_NO_WORKER,
    LOSS_RECORD,
    LOSS_PAGE,   /* a read of a valid page that was not in memory */
    LOSS_KERNEL, /* from the kernel's own counters */
    LOSS_TAIL_CALL,
    LOSS_ENTRY_ROOM,
    LOSS_ENTRY_UNCLEAR,
    LOSS_NO_BLOCK,
    LOSS_UNMAPPED,
    LOSS_BARRED,
    LOSS_VISIT,
    LOSS_KINDS,
};

/* The uncaught error that ended the run. */
struct fatal_error {
    uint32_t claimed, ready;
    uint32_t probe, location;
    char message[MESSAGE_BYTES];
};

enum {
    CYCLE_RATE_SHIFT = 24
};

/* A span of time in which the time zone keeps one offset and name. */
struct zone_period {
    int64_t start; /* in seconds since 1970 */
    int32_t west;  /* of UTC, in seconds */
    char name[20];
};

/* What turns the clocks that a runtime can read into those of a script. The steady clock is CLOCK_MONOTONIC
 * outside any time namespace. Times are in nanoseconds. */
struct clocks {
    int64_t
        controller_lead; /* of the controller's monotonic clock, or a replay's time, over the steady one */
    int64_t atomic_lead; /* of CLOCK_TAI over the wall clock */
    /* The steady clock and the processor's counter at one moment, and the cycles in 1 << CYCLE_RATE_SHIFT
     * nanoseconds. */
    int64_t cycle_time, cycle_count, cycle_rate;
    uint32_t zones, zone_count; /* struct zone_period, by start */
    int64_t tick_rate;          /* the kernel's HZ */
};

/* Where the kernel keeps what a handler needs to look up one of a process's mappings. Each is an offset in
 * the struct that it starts with. */
struct kernel_mappings {
    uint64_t page_size; /* 0 if the rest is unknown */
    uint64_t task_memory, memory_root;
    uint64_t area_start, area_end, area_flags, area_page, area_file;
    uint64_t file_inode, inode_number, inode_size;
};

/* Something that the supervisor has for the run's tap, which hears it before any record that is made later.
 */
struct notice {
    uint32_t earlier; /* its offset, which is lower; or 0 */
    uint32_t size;
    char bytes[];
};

/* The start of the region. Fields are grouped in cache lines by who writes them. */
struct region_header {
    uint64_t zero[8]; /* what offset 0 reads as */

    union {
        struct {
            uint32_t epoch;
            uint32_t stop; /* enum stop_request */
        };
        uint64_t epoch_and_stop;
    };
    uint32_t wait_when_full; /* whether a handler waits for room in its ring, or drops the record */
    uint32_t output_stalled; /* the controller is writing, so a lock's holder may be waiting for it */
    uint32_t truncated;      /* a string was cut at MAXSTRINGLEN */
    uint32_t unseen_thread;  /* it is making system calls of tscript's, which probes are not to see; or 0 */
    uint32_t sees_starts;    /* no probed call began before the run */
    uint32_t worker_count;
    int64_t target;
    struct clocks clocks;
    struct kernel_mappings mappings;
    /* In the kernel, where a task keeps its thread pointer. In a process, whether an instruction gives it. */
    uint64_t thread_pointer_way;
    uint64_t namespace_device, namespace_inode; /* of tscript's pid namespace; 0 for the first one */
    uint32_t symbols, symbol_count;             /* struct kernel_symbol, by address */
    int32_t controller;                         /* its pid */
    int64_t controller_user;
    uint32_t page_shift;
    uint32_t notices;    /* offset of the latest struct notice, or 0 */
    uint32_t target_set; /* offset of a bit for each of PID_LIMIT process ids, or 0 */

    _Alignas(CACHE_LINE_BYTES) uint64_t pool_next; /* memory from here to the region's end is free and zero */
    uint64_t stamp;                                /* orders insertions across shards */
    uint64_t sequence;                             /* orders output across rings */
    uint64_t errors;

    _Alignas(CACHE_LINE_BYTES) uint32_t doorbell; /* rises with each request to the supervisor */
    uint32_t seeks_block;                         /* a thread that cannot find its block has made one */

    _Alignas(CACHE_LINE_BYTES) uint32_t passes; /* that the controller has begun over the rings */
    uint64_t losses[LOSS_KINDS];                /* those that no worker can own */
    struct fatal_error fatal;
    uint32_t workers[MAX_WORKERS];
};

/* Lock N is the word at LOCKS_OFFSET + N * LOCK_BYTES. It holds 0, or the offset of its owner. */
#define LOCKS_OFFSET ((sizeof(struct region_header) + LOCK_BYTES - 1) / LOCK_BYTES * LOCK_BYTES)

/* The region's record of one thread, one CPU or the controller. Its two shards lie behind it. */
struct worker {
    uint32_t busy; /* the epoch of the hit in flight */
    uint32_t wants_supervisor, has_used_ids, has_had_hit;
    uint32_t ring;        /* 0, or the offset of its words plus how many times their number is halved */
    uint64_t ring_head;   /* in words, never wrapped */
    uint64_t claimed;     /* in the kernel: a hit has taken this worker */
    uint64_t kprobe_runs; /* on bpf, whether or not hits were let in */
    uint64_t own_memory;  /* belongs to the bundle's code */
    _Alignas(CACHE_LINE_BYTES) uint64_t ring_tail; /* the controller writes it */
    _Alignas(CACHE_LINE_BYTES) uint64_t losses[LOSS_KINDS];
    uint64_t core[16]; /* belongs to the bundle's code */
};

/* A record's sequence is drawn from the region's. The two regions of a split run cannot share a counter, so
 * there it is the time on the steady clock.
 *
 * A record is this head and then one value per directive of its format: an integer as one word, a string
 * as its length and then `length / 8 + 1` words, a histogram as its buckets. */
struct record {
    uint32_t words; /* with the head */
    uint32_t format;
    uint64_t sequence;
};

enum {
    RECORD_HEAD_WORDS = sizeof(struct record) / 8
};

/* Formats that every bundle has. The script's own follow them. */
enum {
    FORMAT_WARNING, /* a string */
    FORMAT_ERROR,   /* probe, location and message of an error that did not end the run */
    FORMAT_COMMAND, /* a string for the shell */
    FORMAT_SWITCH,  /* nothing: later output goes to a new file */
    FORMAT_FIRST_OWN = 8,
};

/* A script's string. The bytes are padded with NULs to a whole word, and with at least one. */
struct string {
    uint64_t length;
    char bytes[];
};

/* A marker's signature is a word of fields of this many bits: first how many operands it has, and then the
 * size of each in bytes, or 0. Above those, each operand has a bit that says whether it is a float. */
enum {
    SIGNATURE_FIELD_BITS = 4,
    SIGNATURE_FLOATS_SHIFT = (1 + MAX_OPERANDS) * SIGNATURE_FIELD_BITS,
};

_Static_assert(SIGNATURE_FLOATS_SHIFT + MAX_OPERANDS <= 64, "a signature is one word");

static inline uint64_t signature_field(uint64_t signature, uint64_t field)
{
    return signature >> field * SIGNATURE_FIELD_BITS & ((1 << SIGNATURE_FIELD_BITS) - 1);
}

/* The state of one running handler. The loader zeroes it and sets `worker`. Whatever fires a probe sets
 * the operands and the site. */
struct context {
    uint64_t worker;
    uint64_t operands[MAX_OPERANDS];
    uint64_t bad_operands;     /* bit N: operand N cannot be read at this site */
    const struct string *site; /* its name, provider and point, back to back, after its signature */
    uint64_t core[25];         /* belongs to the bundle's code */
};

typedef void handler_function(struct context *context);
/* Adds the shards of one side of a worker to the globals. Trouble is reported as a script error. */
typedef void merge_function(struct context *context, uint64_t worker, uint64_t side);

/* In a split run, the controller's image has one of those for the programs' workers. It also has a handler
 * that copies into their region the globals that they only read. */
#define MERGE_PROGRAMS_SYMBOL "script_merge_programs"
#define SHARE_SYMBOL "script_share"

/* The thread that a handler in the controller is about. */
struct subject {
    int64_t pid, tid, ppid;
    int64_t uid, gid, euid, egid;
    uint64_t arguments_start, arguments_end; /* in its memory */
    char name[16];
};

/* What is known of a thread that is being visited. Unknown registers are 0. */
struct visited_thread {
    int64_t (*answer)(struct visited_thread *self, int64_t question); /* an enum visit_question */
    bool has_registers;
    uint64_t pc, sp, frame_pointer, link, thread_pointer;
};

/* The context of a handler that runs in the controller. */
struct control_context {
    struct context context;
    void (*emit)(struct control_context *self, const struct record *record);
    /* Called while a lock is taken. False gives up. */
    bool (*wait)(struct control_context *self, uint64_t attempt);
    bool (*read_kernel)(struct control_context *self, void *into, uint64_t address, uint64_t size);
    bool (*call_module)(struct control_context *self, void *call); /* with a struct tscript_call */
    void *owner;
    const struct subject *subject; /* NULL is tscript itself */
    bool (*read_user)(struct control_context *self, void *into, uint64_t address, uint64_t size);
    const struct thread_placement *(*find_placement)(struct control_context *self);
    struct visited_thread *visit; /* or NULL */
    /* In a replay: the event at hand, and a way to read the strings that it holds, by address. */
    const struct recorded_value *recorded;
    bool (*read_recorded)(struct control_context *self, void *into, uint64_t address, uint64_t size);
    /* An image finds its region by distance, so in a split run the programs' region has a second copy of the
     * controller's image before it. This is how far that is from the first, or 0. */
    int64_t programs_shift;
};

/* A worker gets spans of PREFETCH_SPAN to itself, or others would keep taking away the lines that it writes.
 * That stops when they would be a large part of the region. */
static inline bool workers_get_own_spans(uint64_t worker_count, uint64_t region_size)
{
    return worker_count * PREFETCH_SPAN <= region_size / 64;
}

static inline uint64_t string_words(uint64_t length)
{
    return length / 8 + 1;
}
