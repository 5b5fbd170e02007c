/* `=~`: the leftmost, longest match, in time linear in the subject and memory that does not depend on it. */
#include "runtime/core/builtins.h"

enum {
    NO_POSITION = UINT16_MAX,
    RESTORE = 1 << 15
};

struct matcher {
    const struct regex *regex;
    uint64_t length;
    uint16_t *marks; /* per step: the last position at which it was reached, plus one */
    uint16_t *stack; /* pairs: a step to visit, or RESTORE with a slot and its old value */
    uint16_t *slots; /* of the thread being followed */
    uint16_t *best;  /* of the best match */
    uint64_t slot_count;
};

static void copy_slots(uint16_t *into, const uint16_t *from, uint64_t count)
{
    for (uint64_t i = 0; i < count; i++)
        into[i] = from[i];
}

/* Follows every step that consumes nothing, and appends a thread to `list` for each of the others. */
static uint16_t *add_threads(const struct matcher *matcher, uint16_t *list, uint64_t at, uint64_t position)
{
    uint16_t *top = matcher->stack;
    for (;;) {
        const struct regex_step *step = &matcher->regex->steps[at];
        bool goes_on = matcher->marks[at] != position + 1;
        matcher->marks[at++] = (uint16_t)(position + 1);
        if (!goes_on) {
            /* A preferred thread has been here. */
        } else if (step->opcode == REGEX_SPLIT || step->opcode == REGEX_JUMP) {
            at = step->a;
            *top = step->b;
            top += step->opcode == REGEX_SPLIT ? 2 : 0;
        } else if (step->opcode == REGEX_SAVE) {
            *top++ = RESTORE | step->a;
            *top++ = matcher->slots[step->a];
            matcher->slots[step->a] = (uint16_t)position;
        } else if (step->opcode == REGEX_START || step->opcode == REGEX_END) {
            goes_on = position == (step->opcode == REGEX_START ? 0 : matcher->length);
        } else {
            *list = (uint16_t)(at - 1);
            copy_slots(list + 1, matcher->slots, matcher->slot_count);
            list += 1 + matcher->slot_count;
            goes_on = false;
        }
        while (!goes_on) {
            if (top == matcher->stack)
                return list;
            top -= 2;
            goes_on = !(top[0] & RESTORE);
            at = top[0] & ~RESTORE;
            if (!goes_on)
                matcher->slots[at] = top[1];
        }
    }
}

static bool accepts(const struct regex *regex, const struct regex_step *step, uint8_t byte)
{
    const uint8_t *sets = (const uint8_t *)&regex->steps[regex->step_count];
    return step->opcode == REGEX_BYTE ? step->a == byte
                                      : sets[step->a * REGEX_SET_BYTES + byte / 8] >> byte % 8 & 1;
}

static void keep_if_better(const struct matcher *matcher, const uint16_t *slots)
{
    if (slots[0] < matcher->best[0] || (slots[0] == matcher->best[0] && slots[1] > matcher->best[1]))
        copy_slots(matcher->best, slots, matcher->slot_count);
}

static void run(const struct matcher *matcher, const struct string *subject, uint16_t *current,
                uint16_t *next)
{
    uint16_t *end = current;
    for (uint64_t position = 0; position <= matcher->length; position++) {
        if (matcher->best[0] == NO_POSITION) {
            for (uint64_t i = 0; i < matcher->slot_count; i++)
                matcher->slots[i] = NO_POSITION;
            end = add_threads(matcher, end, 0, position);
        }
        uint16_t *next_end = next;
        for (const uint16_t *thread = current; thread < end; thread += 1 + matcher->slot_count) {
            const struct regex_step *step = &matcher->regex->steps[*thread];
            if (step->opcode == REGEX_MATCH) {
                keep_if_better(matcher, thread + 1);
            } else if (position < matcher->length &&
                       accepts(matcher->regex, step, (uint8_t)subject->bytes[position])) {
                copy_slots(matcher->slots, thread + 1, matcher->slot_count);
                next_end = add_threads(matcher, next_end, *thread + 1U, position + 1);
            }
        }
        uint16_t *spent = current;
        current = next;
        next = spent;
        end = next_end;
    }
}

uint64_t regex_match(struct context *context, const struct regex *regex, const struct string *subject,
                     uint16_t *work)
{
    uint64_t steps = regex->step_count;
    uint64_t thread_size = regex_thread_size(regex);
    struct matcher matcher;
    matcher.regex = regex;
    matcher.length = subject->length;
    matcher.slot_count = thread_size - 1;
    matcher.marks = work;
    matcher.stack = work + steps;
    matcher.slots = matcher.stack + 2 * (steps + 1);
    matcher.best = matcher.slots + thread_size;
    for (uint64_t i = 0; i < steps; i++)
        matcher.marks[i] = 0;
    matcher.best[0] = NO_POSITION;

    uint16_t *lists = matcher.best + thread_size;
    run(&matcher, subject, lists, lists + steps * thread_size);
    bool found = matcher.best[0] != NO_POSITION;
    hit_of(context)->group_count = found ? regex->group_count : 0;
    if (found) {
        string_copy(scratch_string(context, SCRATCH_SUBJECT), subject);
        copy_slots((uint16_t *)scratch_string(context, SCRATCH_GROUPS), matcher.best, matcher.slot_count);
    }
    return found;
}

static bool require_match(struct context *context)
{
    if (!hit_of(context)->group_count)
        error_raise(context, FAILURE_ERROR, "Attempted to get subexpression from a failed match");
    return hit_of(context)->group_count;
}

int64_t builtin_ngroups(struct context *context)
{
    return require_match(context) ? (int64_t)hit_of(context)->group_count : 0;
}

void builtin_matched(struct context *context, struct string *result, int64_t group)
{
    if (!require_match(context))
        return;
    if (group < 0 || (uint64_t)group >= hit_of(context)->group_count) {
        error_raise_number(context, "Attempted to get nonexistent subexpression ", 'd', group);
        return;
    }
    const uint16_t *bounds = (const uint16_t *)scratch_string(context, SCRATCH_GROUPS) + 2 * group;
    bool took_part = bounds[0] != NO_POSITION && bounds[1] != NO_POSITION;
    string_set_bytes(result, scratch_string(context, SCRATCH_SUBJECT)->bytes + (took_part ? bounds[0] : 0),
                     took_part ? (uint64_t)(bounds[1] - bounds[0]) : 0);
}
