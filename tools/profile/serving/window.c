#include "tools/profile/serving/window.h"

#include <stdlib.h>

#include "support/system/clock.h"
#include "tools/profile/write.h"

enum {
    MOST_FRAMES = 1 << 19, /* in whole stacks; as many again go to those that are cut */
};

struct copy {
    const struct place *place;
};

struct window *window_open(const struct profile *whole, struct http_request request, int64_t start)
{
    struct window *window = arena_new(NULL, struct window);
    window->request = request;
    window->start = start;
    window->profile = (struct profile){.arena = &window->arena,
                                       .title = whole->title,
                                       .measure = whole->measure,
                                       .event = whole->event,
                                       .period = whole->period,
                                       .is_time = whole->is_time,
                                       .start = clock_wall() - (clock_now() - start),
                                       .keeps_lines = true};
    memcpy(window->shortfalls_before, whole->shortfalls, sizeof whole->shortfalls);
    return window;
}

static const struct place *copy_of(struct window *window, const struct place *place)
{
    struct copy *copy = number_map_obtain(NULL, &window->copies, (uintptr_t)place, sizeof *copy);
    if (copy->place)
        return copy->place;
    const struct place *function = profile_place(&window->profile, place->kind, place->name, place->file);
    copy->place =
        place->function ? profile_line(&window->profile, function, place->source, place->line) : function;
    return copy->place;
}

/* Once it is full, a stack keeps its thread and its innermost frame, and in the end neither. */
void window_add(struct window *window, const call_path *frames, uint64_t samples)
{
    struct profile *profile = &window->profile;
    call_path own = {0};
    if (window->frame_count < MOST_FRAMES) {
        vector_each(frame, frames)
            vector_push(NULL, &own, copy_of(window, *frame));
    } else {
        bool keeps_ends = window->frame_count < 2 * (uint64_t)MOST_FRAMES && frames->count > 1;
        if (keeps_ends)
            vector_push(NULL, &own, copy_of(window, *frames->items));
        vector_push(NULL, &own, profile_note_cut(profile, SHORT_ROOM, samples));
        if (keeps_ends)
            vector_push(NULL, &own, copy_of(window, vector_last(frames)));
    }
    size_t known = profile->exact_stacks.list.count;
    profile_add(profile, &own, samples);
    window->frame_count += profile->exact_stacks.list.count > known ? own.count : 0;
    free((void *)own.items);
}

void window_forget_places(struct window *window)
{
    for (size_t i = 0; i < window->copies.capacity; i++)
        free(window->copies.slots[i].value);
    free(window->copies.slots);
    window->copies = (struct number_map){0};
}

void window_write(struct window *window, const struct profile *whole, int64_t end, struct buffer *out)
{
    struct profile *profile = &window->profile;
    profile->elapsed = end - window->start;
    for (enum shortfall kind = 0; kind < SHORT_KINDS; kind++)
        profile->shortfalls[kind] += whole->shortfalls[kind] - window->shortfalls_before[kind];
    profile_sort(profile);
    profile_write_pprof(profile, out);
}

void window_close(struct window *window)
{
    window_forget_places(window);
    arena_free(&window->arena);
    free(window);
}
