#include "tools/profile/profile.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "support/printable.h"
#include "support/system/clock.h"

const struct place *profile_place(struct profile *profile, enum place_kind kind, const char *name,
                                  const char *file)
{
    struct arena *arena = profile->arena;
    struct buffer key = {0};
    buffer_append(&key, &(char){(char)('0' + kind)}, 1);
    printable_add(&key, name, strlen(name));
    buffer_add_text(&key, "\n");
    printable_add(&key, file, strlen(file));
    struct place *place = map_get(&profile->places_by_key, key.bytes);
    if (!place) {
        place = arena_new(arena, struct place);
        *place = (struct place){printable_text(arena, name), printable_text(arena, file), kind,
                                profile->places.count, .source = ""};
        vector_push(arena, &profile->places, place);
        map_put(arena, &profile->places_by_key, arena_text(arena, key.bytes, key.length), place);
    }
    buffer_free(&key);
    return place;
}

const struct place *profile_line(struct profile *profile, const struct place *function, const char *source,
                                 int line)
{
    struct arena *arena = profile->arena;
    char *key = arena_printf(NULL, "%zu %d %s", function->number, line, source);
    struct place *place = map_get(&profile->lines_by_key, key);
    if (!place) {
        place = arena_new(arena, struct place);
        *place = (struct place){function->name,
                                function->file,
                                function->kind,
                                profile->lines.count,
                                function,
                                printable_text(arena, source),
                                line};
        vector_push(arena, &profile->lines, place);
        map_put(arena, &profile->lines_by_key, arena_text(arena, key, strlen(key)), place);
    }
    free(key);
    return place;
}

/* Each place's number in base 64, with a mark on all digits but the last, and so without a NUL. */
static char *make_key(const call_path *frames)
{
    enum {
        MOST_DIGITS = 11
    };
    char *key = memory_resize(NULL, frames->count * MOST_DIGITS + 1);
    char *next = key;
    vector_each(frame, frames) {
        size_t number = (*frame)->number;
        for (; number >= 0x40; number >>= 6)
            *next++ = (char)(0x80 | (number & 0x3f));
        *next++ = (char)(0x40 | number);
    }
    *next = '\0';
    return key;
}

static void add_to_set(struct arena *arena, struct stack_set *set, const call_path *frames, uint64_t samples)
{
    char *key = make_key(frames);
    struct stack *stack = map_get(&set->by_key, key);
    if (!stack) {
        stack = arena_new(arena, struct stack);
        stack->frames.items = (const struct place **)arena_copy(arena, (const void *)frames->items,
                                                                frames->count * sizeof *frames->items);
        stack->frames.count = frames->count;
        vector_push(arena, &set->list, stack);
        map_put(arena, &set->by_key, arena_text(arena, key, strlen(key)), stack);
    }
    free(key);
    stack->samples += samples;
}

bool profile_add(struct profile *profile, const call_path *frames, uint64_t samples)
{
    if (samples > PROFILE_MOST_SAMPLES - profile->samples)
        return false;
    if (!samples)
        return true;
    call_path functions = {0};
    call_path lines = {0};
    for (size_t i = 0; i < frames->count || !i; i++) {
        const struct place *frame =
            frames->count ? frames->items[i] : profile_place(profile, PLACE_USER, "[unknown]", "");
        vector_push(NULL, &functions, frame->function ? frame->function : frame);
        if (profile->keeps_lines)
            vector_push(NULL, &lines, frame->function ? frame : profile_line(profile, frame, "", 0));
    }
    add_to_set(profile->arena, &profile->stacks, &functions, samples);
    if (profile->keeps_lines)
        add_to_set(profile->arena, &profile->exact_stacks, &lines, samples);
    free((void *)functions.items);
    free((void *)lines.items);
    profile->samples += samples;
    return true;
}

void profile_clear(struct profile *profile)
{
    profile->samples = 0;
    profile->places = profile->lines = (call_path){0};
    profile->places_by_key = profile->lines_by_key = (struct map){0};
    profile->stacks = profile->exact_stacks = (struct stack_set){0};
}

uint64_t profile_unit(const struct profile *profile)
{
    uint64_t unit = 1;
    for (int i = 0; i < profile->decimals; i++)
        unit *= 10;
    return unit;
}

void profile_refine(struct profile *profile, int decimals)
{
    for (; profile->decimals < decimals; profile->decimals++) {
        profile->samples *= 10;
        vector_each(stack, &profile->stacks.list)
            (*stack)->samples *= 10;
    }
}

const char *profile_count_text(const struct profile *profile, uint64_t samples)
{
    uint64_t unit = profile_unit(profile);
    return arena_printf(profile->arena, "%" PRIu64 "%s%.*" PRIu64, samples / unit,
                        profile->decimals ? "." : "", profile->decimals, samples % unit);
}

const char *profile_amount_text(const struct profile *profile, uint64_t count)
{
    static const char *const SIZES[] = {"KiB", "MiB", "GiB", "TiB"};
    double amount = (double)count;
    if (profile->measure == MEASURE_WAITING)
        return count < 1000000 ? arena_printf(profile->arena, "%.1f ms", amount / 1e3)
                               : arena_printf(profile->arena, "%.2f s", amount / 1e6);
    size_t size = 0;
    for (amount /= 1024; amount >= 1000 && size + 1 < COUNT_OF(SIZES); size++)
        amount /= 1024;
    return profile->measure == MEASURE_BYTES ? arena_printf(profile->arena, "%.1f %s", amount, SIZES[size])
                                             : profile_count_text(profile, count);
}

const struct place *profile_note_cut(struct profile *profile, enum shortfall kind, uint64_t samples)
{
    profile->shortfalls[kind] += samples;
    return profile_place(profile, PLACE_LABEL, "[truncated]", "");
}

static int compare_stacks(const void *left, const void *right)
{
    const call_path *a = &(*(const struct stack *const *)left)->frames;
    const call_path *b = &(*(const struct stack *const *)right)->frames;
    for (size_t i = 0; i < a->count && i < b->count; i++) {
        if (a->items[i] == b->items[i])
            continue;
        int order = strcmp(a->items[i]->name, b->items[i]->name);
        order = order ? order : strcmp(a->items[i]->file, b->items[i]->file);
        return order ? order : (int)a->items[i]->kind - (int)b->items[i]->kind;
    }
    return (a->count > b->count) - (a->count < b->count);
}

void profile_sort(struct profile *profile)
{
    if (profile->stacks.list.count)
        qsort((void *)profile->stacks.list.items, profile->stacks.list.count, sizeof(struct stack *),
              compare_stacks);
}

static uint64_t count_held(const struct profile *profile)
{
    uint64_t held = 0;
    vector_each(stack, &profile->stacks.list)
        held += stack_is_held(*stack) ? (*stack)->samples : 0;
    return held;
}

const char *profile_summary(const struct profile *profile)
{
    struct buffer text = {0};
    buffer_add_text(&text, profile_amount_text(profile, profile->samples));
    if (profile->measure == MEASURE_WAITING)
        buffer_add_text(&text, " of waiting, in all threads");
    else if (profile->measure == MEASURE_BYTES)
        buffer_printf(&text, " allocated and %s still held, by samples",
                      profile_amount_text(profile, count_held(profile)));
    else
        buffer_add_text(&text, profile->samples == 1 && !profile->decimals ? " sample" : " samples");
    if (profile->is_time)
        buffer_printf(&text, " of CPU time at %.0f Hz", (double)SECOND / (double)profile->period);
    else if (profile->event)
        buffer_printf(&text, " of %s", profile->event);
    if (!profile->is_time && profile->period > 1)
        buffer_printf(&text, ", one in %" PRIu64, profile->period);
    if (profile->elapsed)
        buffer_printf(&text, ", over %.2f s", (double)profile->elapsed / (double)SECOND);
    return buffer_finish(&text, profile->arena);
}

const char *profile_shortfall(const struct profile *profile, enum shortfall kind)
{
    static const char *const TEXTS[SHORT_KINDS][2] = {
        [SHORT_LOST] = {"lost samples", ""},
        [SHORT_IDLE] = {"samples of idle CPUs left out", "; --idle keeps them"},
        [SHORT_DEEP_USER] = {"user stacks truncated at the limit", "; raise --depth"},
        [SHORT_DEEP_KERNEL] = {"kernel stacks truncated at the limit", ""},
        [SHORT_UNWINDING] = {"user stacks truncated at a frame that could not be unwound", ""},
        [SHORT_ROOM] = {"stacks truncated because the profile was full", "; ask for fewer seconds"},
    };
    uint64_t count = profile->shortfalls[kind];
    double all =
        (double)profile->samples / (double)profile_unit(profile) + (kind <= SHORT_IDLE ? (double)count : 0);
    if (count && profile->measure != MEASURE_SAMPLES && kind == SHORT_LOST)
        return arena_printf(profile->arena, "%s: %" PRIu64, TEXTS[kind][0], count);
    if (count && profile->measure != MEASURE_SAMPLES)
        return arena_printf(profile->arena, "%s: %s (%.1f%%)%s", TEXTS[kind][0],
                            profile_amount_text(profile, count), 100 * (double)count / all, TEXTS[kind][1]);
    return count ? arena_printf(profile->arena, "%s: %" PRIu64 " (%.1f%%)%s", TEXTS[kind][0], count,
                                100 * (double)count / all, TEXTS[kind][1])
                 : NULL;
}
