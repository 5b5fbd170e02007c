#include "arch/description/tracking.h"

struct contents contents_cut(struct contents contents, unsigned size)
{
    for (unsigned i = size; i < TRACKED_BYTES; i++)
        contents.bytes[i].place = PASSED_NOWHERE;
    return contents;
}

struct contents contents_of(int place)
{
    struct contents contents;
    for (uint64_t i = 0; i < TRACKED_BYTES; i++)
        contents.bytes[i] = (struct spilled_byte){0, place, i};
    return contents_cut(contents, sizeof(uint64_t));
}

struct contents contents_unknown(void)
{
    return contents_of(PASSED_NOWHERE);
}

struct tracking tracking_start(struct arena *arena, const struct arch *arch, int sp, int frame_pointer)
{
    struct tracking stack = {.arena = arena,
                             .first_argument = (int64_t)arch->calls.pushed_bytes,
                             .sp = sp,
                             .frame_pointer = frame_pointer};
    stack.is_address[sp] = true;
    return stack;
}

static struct spilled_byte stack_byte(const struct tracking *stack, int64_t offset)
{
    for (size_t i = stack->found.bytes.count; i-- > 0;)
        if (stack->found.bytes.items[i].offset == offset)
            return stack->found.bytes.items[i];
    return (struct spilled_byte){0, offset >= stack->first_argument ? PASSED_ON_STACK : PASSED_NOWHERE,
                                 (uint64_t)offset};
}

struct contents tracking_load(const struct tracking *stack, int64_t offset, unsigned size)
{
    struct contents contents = contents_unknown();
    for (unsigned i = 0; i < size && i < TRACKED_BYTES; i++)
        contents.bytes[i] = stack_byte(stack, offset + i);
    return contents;
}

void tracking_store(struct tracking *stack, int64_t offset, unsigned size, struct contents contents)
{
    for (unsigned i = 0; i < size; i++) {
        struct spilled_byte byte = i < TRACKED_BYTES ? contents.bytes[i] : contents_unknown().bytes[0];
        vector_push(stack->arena, &stack->found.bytes,
                    (struct spilled_byte){offset + i, byte.place, byte.from});
    }
}

void tracking_note_frame(struct tracking *stack)
{
    stack->found.is_complete = stack->is_address[stack->sp];
    stack->found.sp = stack->addresses[stack->sp];
    stack->found.has_frame_pointer = stack->is_address[stack->frame_pointer];
    stack->found.frame_pointer = stack->addresses[stack->frame_pointer];
}

/* The line table can put the end behind a loop. No argument is stored before there is a frame. */
struct prologue tracking_finish(struct tracking *stack, bool is_early)
{
    vector_each(byte, &stack->found.bytes)
        if (is_early && byte->place != PASSED_NOWHERE)
            tracking_note_frame(stack);
    return stack->found;
}
