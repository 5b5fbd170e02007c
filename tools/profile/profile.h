/* A profile: distinct stacks, each with its number of samples. The sampler and the importers fill one in, and
 * the writers read it. All of it lives in its arena. */
#pragma once

#include <stdint.h>
#include <string.h>

#include "support/buffer.h"
#include "support/map.h"
#include "support/problem.h"
#include "support/vector.h"

/* The flame graph's script counts in doubles. */
#define PROFILE_MOST_SAMPLES (UINT64_C(1) << 53)

/* flame.js knows these numbers. */
enum place_kind {
    PLACE_USER,
    PLACE_KERNEL,
    PLACE_LABEL, /* no code, but a heading for the stacks above it: a thread, or "[truncated]" */
    PLACE_SCRIPT,
};

/* What a frame is in. Its texts are UTF-8 without control characters. */
struct place {
    const char *name;
    const char *file; /* the program, library, module or script, or empty */
    enum place_kind kind;
    size_t number; /* its index in the profile's places, or in its lines */

    /* A *line* is a place in a function, which is the place that it is shown as. */
    const struct place *function; /* NULL unless this is one */
    const char *source;           /* or empty */
    int line;                     /* or 0 */
};

/* From the outermost frame on. */
typedef VECTOR(const struct place *) call_path;

struct stack {
    call_path frames;
    uint64_t samples;
};

struct stack_set {
    VECTOR(struct stack *) list;
    struct map by_key;
};

/* What a profile's counts are. */
enum measure {
    MEASURE_SAMPLES,
    MEASURE_WAITING, /* microseconds */
    MEASURE_BYTES,   /* those that were still held at the end have HELD_LABEL as their innermost frame */
};

#define HELD_LABEL "[held]"

/* Why a profile says less than the truth. The first two are samples that it lacks. */
enum shortfall {
    SHORT_LOST,
    SHORT_IDLE,
    SHORT_DEEP_USER,
    SHORT_DEEP_KERNEL,
    SHORT_UNWINDING,
    SHORT_ROOM,
    SHORT_KINDS,
};

struct profile {
    struct arena *arena;
    const char *title;
    enum measure measure;
    const char *event;      /* what was sampled, or NULL if that is unknown */
    uint64_t period;        /* how much of it one sample stands for, or 0 */
    bool is_time;           /* the period is in nanoseconds */
    int64_t start, elapsed; /* nanoseconds, the first since 1970; or 0 */
    int decimals; /* if imported counts have a fraction, every count of samples is in units of its last digit
                   */
    uint64_t samples;
    uint64_t shortfalls[SHORT_KINDS];
    call_path places, lines;
    struct map places_by_key, lines_by_key;
    struct stack_set stacks;
    bool keeps_lines;
    struct stack_set exact_stacks; /* of lines, if it does */
};

/* The texts may be anything, and are copied. */
const struct place *profile_place(struct profile *profile, enum place_kind kind, const char *name,
                                  const char *file);
const struct place *profile_line(struct profile *profile, const struct place *function, const char *source,
                                 int line);
static inline bool stack_is_held(const struct stack *stack)
{
    return vector_last(&stack->frames)->kind == PLACE_LABEL &&
           strcmp(vector_last(&stack->frames)->name, HELD_LABEL) == 0;
}

/* Copies `frames`, which may be lines. False if the total would pass PROFILE_MOST_SAMPLES. */
bool profile_add(struct profile *profile, const call_path *frames, uint64_t samples);
/* Drops its places and stacks, after which its arena may be freed. */
void profile_clear(struct profile *profile);
/* What a whole sample counts as. */
uint64_t profile_unit(const struct profile *profile);
/* Gives the counts so many decimals, unless they have more. The total must have room for them. */
void profile_refine(struct profile *profile, int decimals);
/* In words, such as "1.20 s" or "3.5 MiB". A number of samples is as the next gives it. */
const char *profile_amount_text(const struct profile *profile, uint64_t count);
/* With its decimals. */
const char *profile_count_text(const struct profile *profile, uint64_t samples);
/* Counts stacks that lack their outer frames, and returns the label that stands in for those. */
const struct place *profile_note_cut(struct profile *profile, enum shortfall kind, uint64_t samples);
/* Orders the stacks by their names, from the outermost on. The writers need that. */
void profile_sort(struct profile *profile);
/* Such as "2991 samples of CPU time at 997 Hz". */
const char *profile_summary(const struct profile *profile);
/* A sentence, or NULL if there is none of that kind. */
const char *profile_shortfall(const struct profile *profile, enum shortfall kind);
