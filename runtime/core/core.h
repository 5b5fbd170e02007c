/* The freestanding library behind every handler, on every runtime.
 *
 * Generated code calls the functions that take and return only words and pointers. Those marked HOT are
 * inlined into event handlers and specialised there; the rest are compiled once, when tscript is built.
 *
 * Any target can scribble on the region. So every offset is masked before use, every length read from it is
 * clamped, and every loop over it is bounded. The core uses no C library, no floating point, no function
 * pointers and no writable data. */
#pragma once

#include "abi/globals.h"
#include "arch/core.h"
#include "arch/order.h"

#define HOT __attribute__((always_inline))
#define COLD __attribute__((noinline))
#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

/* A word of a string or key, which may lie at any address. */
typedef uint64_t __attribute__((may_alias, aligned(1))) word_t;

extern const struct core_settings core_settings __attribute__((visibility("hidden")));

/* ---- What each runtime provides ---- */

enum address_space {
    SPACE_USER,
    SPACE_KERNEL,
};

enum shortcut {
    SHORTCUT_NONE,
    SHORTCUT_DONE,
    SHORTCUT_FAULT,
};

char *platform_region(void);
/* A process maps only part of the region. This comes before the use of any offset that may be new to the
 * thread, and makes all that the pool has handed out reachable. False if it cannot. */
bool platform_catch_up(void);
/* Spends a moment on a taken lock. False gives up. */
bool platform_wait_for_lock(struct context *context, offset_t lock, uint64_t attempt);
/* Hands a finished record to the controller. */
void platform_emit(struct context *context, const struct record *record);
/* For runtimes that use ring_write(): spends a moment on a full ring. False drops the record. */
bool platform_wait_for_room(struct context *context);
/* `space` is an enum address_space. A runtime that cannot reach one fails every read of it. */
bool platform_read(struct context *context, uint64_t space, void *into, uint64_t address, uint64_t size);
/* Reads up to a NUL or `limit` bytes, and returns their number, or -1. `into` has a word to spare. */
int64_t platform_read_text(struct context *context, uint64_t space, char *into, uint64_t address,
                           uint64_t limit);
/* Hears of a failed read of at most `size` bytes of user memory, on a script's behalf. A runtime that cannot
 * wait for a page counts it if that was the cause. */
void platform_note_failed_read(struct context *context, uint64_t address, uint64_t size);
/* A quicker way to platform_read_text(), which also finishes the string. A runtime may have none, or none for
 * this string. */
enum shortcut platform_try_user_string(struct context *context, struct string *into, uint64_t address,
                                       uint64_t limit);
/* The SAVED_WORDS registers that the current thread has in user space. False if it has none. */
bool platform_user_registers(struct context *context, uint64_t *into);
/* The C library's pointer to the current thread, or 0. */
uint64_t platform_thread_pointer(struct context *context);
/* Writes to the current process's memory. */
bool platform_write(struct context *context, uint64_t address, const void *from, uint64_t size);

/* ---- The region ---- */

/* An offset that is used several times can be masked once, and the later masks then fold away. */
static inline offset_t region_mask(offset_t offset)
{
    return offset & core_settings.region_mask;
}

static inline void *region_at(offset_t offset)
{
    return platform_region() + region_mask(offset);
}

/* For what arch/order.h is used on, if its offset has come from the region. */
static inline void *region_aligned_at(offset_t offset)
{
    return region_at(offset & -sizeof(uint64_t));
}

static inline struct region_header *region_header(void)
{
    return (struct region_header *)platform_region();
}

static inline uint64_t smaller(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline void copy_words(void *into, const void *from, uint64_t count)
{
    for (uint64_t i = 0; i < count; i++)
        ((word_t *)into)[i] = ((const word_t *)from)[i];
}

static inline void clear_words(void *into, uint64_t count)
{
    for (uint64_t i = 0; i < count; i++)
        ((word_t *)into)[i] = 0;
}

/* heap.c. These return 0 when memory has run out. Only the pool's memory is zeroed. */
offset_t pool_take(uint64_t size);
offset_t heap_take(struct context *context, struct heap *heap, uint64_t size);
void heap_give(struct heap *heap, offset_t block, uint64_t size);

/* ---- hit.c: the start and end of a handler ---- */

static inline struct hit *hit_of(struct context *context)
{
    return (struct hit *)context->core;
}

/* For a HOT function that can fail. The test that follows its call then folds away where it succeeds. */
static inline void assume_no_failure(struct context *context)
{
    uint64_t failure = hit_of(context)->failure;
    __builtin_assume(failure == FAILURE_NONE);
}

static inline struct worker *worker_of(const struct context *context)
{
    return region_at(context->worker);
}

/* The saved registers. Whatever fires a probe stores those that its attachment asks for. */
static inline uint64_t *context_registers(struct context *context)
{
    return (uint64_t *)((char *)context + CONTEXT_BYTES);
}

static inline struct string *scratch_string(struct context *context, enum scratch_string which)
{
    return (struct string *)((char *)context + CONTEXT_BYTES +
                             which * scratch_string_size(core_settings.string_limit));
}

offset_t hit_enter(struct context *context);
void hit_leave(struct context *context);
uint64_t hit_lock(struct context *context, uint64_t lock);
bool hit_wait_for_lock(struct context *context, uint64_t lock);
bool hit_abandon_lock(uint64_t lock);
void hit_unlock(uint64_t lock);
void hit_publish(struct context *context);
void hit_count_action(struct context *context);
void hit_nest(struct context *context);
void hit_unnest(struct context *context);
offset_t shard_offset(offset_t worker, uint64_t side);
/* The time on the steady clock, but later than `earlier` even if that clock has not ticked since. */
uint64_t moment_after(struct context *context, uint64_t earlier);
void ring_write(struct context *context, const struct record *record);
void record_emit(struct context *context, struct record *record, uint64_t format, uint64_t words);

/* ---- error.c ---- */

/* Starts an error, whose message the other two extend. */
void error_raise(struct context *context, enum failure failure, const char *text);
void error_add_text(struct context *context, const char *text);
void error_add_number(struct context *context, uint64_t style, int64_t number);
void error_out_of_memory(struct context *context);
void error_no_overload(struct context *context);
void error_raise_number(struct context *context, const char *text, uint64_t style, int64_t number);
/* Ends a catchable error, and returns whether there was one. */
uint64_t error_catch(struct context *context, struct string *message);
void error_report(struct context *context, uint64_t probe);

/* ---- string.c. Every `into` is a buffer of string_buffer_size(). ---- */

void string_copy(struct string *into, const struct string *from);
/* Copies from the region, where 0 is the empty string. */
void string_load(struct string *into, offset_t from);
/* Copies into the region. `from` may lie there too. */
void string_store(offset_t into, const struct string *from);
void string_append(struct string *into, const struct string *tail);
void string_append_bytes(struct string *into, const char *bytes, uint64_t count);
void string_set_bytes(struct string *into, const char *bytes, uint64_t count);
void string_set_text(struct string *into, const char *text, uint64_t limit);
/* Cuts at the limit and pads, after bytes and length were written directly. */
void string_finish(struct string *string);
int64_t string_compare(const struct string *left, const struct string *right);
uint64_t string_equal(const struct string *left, const struct string *right);
/* These append to packed words, as in keys and records, and return their new number. */
uint64_t pack_long(word_t *words, uint64_t count, int64_t value);
uint64_t pack_string(word_t *words, uint64_t count, const struct string *string);
uint64_t pack_in_place(uint64_t count, const struct string *string);

/* Whether `string` has the text in a table's field of `size` bytes. */
static inline bool text_is(const struct string *string, const char *text, uint64_t size)
{
    uint64_t same = 0;
    while (same < string->length && same < size - 1 && string->bytes[same] == text[same])
        same++;
    return same == string->length && !text[same];
}

int64_t long_load(offset_t place);
void long_store(offset_t place, int64_t value);
int64_t long_divide(struct context *context, int64_t dividend, int64_t divisor, uint64_t remainder);

/* ---- table.c. An element is named by the offset of its value, or 0 if there is none. ---- */

offset_t table_find(offset_t table, const struct shape *shape, const word_t *key, uint64_t key_words);
/* Adds a zeroed element if there is none, and raises an error if it cannot. */
offset_t table_obtain(struct context *context, offset_t table, const struct shape *shape, const word_t *key,
                      uint64_t key_words);
/* The same two, out of line. */
offset_t table_search(offset_t table, const struct shape *shape, const word_t *key, uint64_t key_words);
offset_t table_search_or_add(struct context *context, offset_t table, const struct shape *shape,
                             const word_t *key, uint64_t key_words);
void table_remove(offset_t table, const struct shape *shape, offset_t element);
void table_clear(offset_t table, const struct shape *shape);
void table_store_string(struct context *context, offset_t table, offset_t element,
                        const struct string *value);
/* Empties the shard. What does not fit is reported as an error of `probe`. */
void table_merge(struct context *context, offset_t into, offset_t shard, const struct shape *shape,
                 uint64_t probe);
/* Adds one element of another table, and leaves it there. */
void table_merge_entry(struct context *context, offset_t into, offset_t from, const struct shape *shape,
                       uint64_t probe);

/* ---- stripes.c. `table` is the array's own, and `lock` the first of its locks. ---- */

uint64_t stripe_lock(struct context *context, uint64_t lock);
void stripe_unlock(struct context *context, uint64_t lock);
/* For an array that the kernel reads: says whether the thread is in the middle of using its stripe. */
void stripe_note_holder(struct context *context, uint64_t lock, uint64_t holds);
offset_t stripe_table(struct context *context, offset_t table);
/* The controller takes all the locks, and works on the array's own table. */
uint64_t stripes_lock(struct context *context, uint64_t lock);
void stripes_unlock(uint64_t lock);
void stripes_gather(struct context *context, offset_t table, const struct shape *shape, uint64_t probe);
void stripes_scatter(struct context *context, offset_t table, const struct shape *shape, uint64_t probe);

/* ---- walk.c. A slice is a packed key with only the columns in `given`. ---- */

uint64_t slice_exists(offset_t table, const struct shape *shape, const word_t *slice, uint64_t given);
void slice_remove(offset_t table, const struct shape *shape, const word_t *slice, uint64_t given);
void walk_order(struct walk *walk, const struct shape *shape, int64_t column, uint64_t descending);
void walk_start(struct context *context, struct walk *walk, offset_t table, uint64_t extractor,
                const word_t *slice, uint64_t given);
offset_t walk_next(struct walk *walk);
offset_t element_key(const struct shape *shape, offset_t element, uint64_t column);

/* ---- statistic.c. Place 0 is an empty aggregate. ---- */

void statistic_add(offset_t place, const struct shape *shape, int64_t value);
int64_t statistic_value(offset_t place, uint64_t extractor);
int64_t statistic_extract(struct context *context, offset_t place, uint64_t extractor);
int64_t statistic_bucket(struct context *context, offset_t place, const struct shape *shape, int64_t bucket);
uint64_t pack_histogram(struct context *context, word_t *words, uint64_t count, offset_t place,
                        const struct shape *shape);
int64_t statistic_percentile(struct context *context, offset_t place, const struct shape *shape,
                             int64_t percent);
/* For a global that is no array. */
void value_clear(offset_t place, const struct shape *shape);
/* All of an aggregate but its sketch. `part` may lie in any memory. */
void statistic_merge(offset_t into, const struct statistic *part, const struct shape *shape);
/* Adds the value at `from` to the one at `into`, which is in `table` unless that is 0. */
void value_merge(struct context *context, offset_t table, offset_t into, offset_t from,
                 const struct shape *shape);
/* The same as table_merge(), for a global that is no array. */
void single_merge(struct context *context, offset_t into, offset_t shard, const struct shape *shape,
                  uint64_t probe);

/* ---- sketch.c. `table` is the array that the aggregate is in, or 0. ---- */

void sketch_add(struct context *context, offset_t table, offset_t sketch, int64_t value);
void sketch_merge_page(struct context *context, offset_t table, offset_t into, uint64_t number,
                       const word_t *counts);
void sketch_merge(struct context *context, offset_t table, offset_t into, offset_t from);
void sketch_clear(offset_t table, offset_t sketch);
/* The smallest value has rank 1. */
int64_t sketch_value_of_rank(offset_t sketch, uint64_t rank);
