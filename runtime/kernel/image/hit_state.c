/* What only a hit in the kernel knows: where it came from, the stack, and its CPU's counters. */
#include "runtime/core/context/symbols.h"
#include "runtime/core/format.h"
#include "runtime/kernel/image/claim.h"

enum {
    ADDRESS_TEXT = sizeof "0xffffffff81000000",
    MOST_FRAMES = 64
};

struct frames {
    const uint64_t *first, *end;
};

HOT int64_t builtin_probe_address(struct context *context)
{
    return (int64_t)origin_of(context)->address;
}

HOT int64_t builtin_user_mode(struct context *context)
{
    return origin_of(context)->is_user != 0;
}

/* The space for an error's message is free until there is an error. */
static inline HOT struct frames take_frames(struct context *context)
{
    uint64_t *frames = (uint64_t *)scratch_string(context, SCRATCH_MESSAGE);
    uint64_t room = smaller(scratch_string_size(core_settings.string_limit) / sizeof *frames, MOST_FRAMES);
    uint64_t links = !CALL_PUSHED_BYTES && origin_of(context)->link && room;
    uint64_t count =
        origin_of(context)->is_user ? 0 : platform_kernel_stack(context, frames + links, room - links);
    if (links && count) {
        frames[0] = frames[1];
        frames[1] = origin_of(context)->link;
        count++;
    }
    uint64_t first = 0;
    while (first < count && frames[first] != origin_of(context)->address &&
           symbol_is_of_tracing(frames[first]))
        first++;
    return (struct frames){frames + smaller(first + origin_of(context)->own_frames, count), frames + count};
}

int64_t builtin_kernel_frame(struct context *context, int64_t depth)
{
    struct frames frames = take_frames(context);
    return (uint64_t)depth < (uint64_t)(frames.end - frames.first) ? (int64_t)frames.first[depth] : 0;
}

/* As many whole addresses as fit. */
void builtin_backtrace(struct context *context, struct string *result)
{
    struct frames frames = take_frames(context);
    uint64_t limit = core_settings.string_limit;
    uint64_t most = smaller((limit + 1) / ADDRESS_TEXT, core_settings.backtrace_limit);
    result->length = 0;
    for (uint64_t i = 0; i < most && frames.first + i < frames.end; i++) {
        if (i)
            format_byte(result, limit, ' ');
        format_long(result, limit, 'p', 0, NO_PRECISION, (int64_t)frames.first[i]);
    }
    string_finish(result);
}

int64_t builtin_read_counter(struct context *context, int64_t counter)
{
    uint64_t *value = (uint64_t *)scratch_string(context, SCRATCH_MESSAGE);
    if ((uint64_t)counter < MAX_COUNTERS && platform_read_counter(context, (uint64_t)counter, value))
        return (int64_t)*value;
    error_raise(context, FAILURE_ERROR, "this counter cannot be read here");
    return 0;
}

HOT uint64_t hit_is_seen(struct context *context)
{
    uint32_t unseen = LOAD_ACQUIRE(region_header()->unseen_thread);
    return LIKELY(!unseen) || unseen != builtin_tid(context);
}
