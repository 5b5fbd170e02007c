#include "tools/live/backlog.h"

#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "support/system/clock.h"
#include "support/system/file.h"

/* A call that takes longer is taken to block. */
#define USUAL_CALL (20 * MILLISECOND)
#define LONGEST_WAIT (5 * SECOND)

enum {
    MOST_WAITING = 1 << 19
};

struct waiting_event {
    struct event event;
    struct unread_call call;
    bool lacks_strings;
    /* From /proc. They count only if the next pass shows that the call had not ended by then. */
    char *peeked[FUNCTION_ARGUMENTS];
    bool is_peeked;
    struct field_value values[]; /* which own their texts */
};

static struct field_value copy_of(const char *text, size_t length)
{
    return (struct field_value){(int64_t)length, arena_text(NULL, text, length)};
}

static bool has_unread(const struct unread_call *call)
{
    for (size_t i = 0; i < FUNCTION_ARGUMENTS; i++)
        if (call->addresses[i])
            return true;
    return false;
}

void backlog_add(struct backlog *backlog, const struct event *event, const struct unread_call *call)
{
    const field_list *fields = &event->type->fields;
    struct waiting_event *waiting =
        arena_alloc(NULL, sizeof *waiting + fields->count * sizeof *waiting->values);
    waiting->event = *event;
    waiting->event.values = waiting->values;
    for (size_t i = 0; i < fields->count; i++)
        waiting->values[i] = field_has_bytes(&fields->items[i])
                                 ? copy_of(event->values[i].text, (size_t)event->values[i].number)
                                 : (struct field_value){event->values[i].number, NULL};
    vector_push(NULL, &backlog->events, waiting);
    if (!call)
        return;
    /* The exit of its last call was lost. */
    backlog_settle(backlog, call->task, false);
    waiting->call = *call;
    waiting->lacks_strings = true;
    number_map_add(NULL, &backlog->calls, call->task, waiting);
}

const struct event *backlog_entry_of(const struct backlog *backlog, uint64_t task)
{
    const struct waiting_event *waiting = number_map_find(&backlog->calls, task);
    return waiting ? &waiting->event : NULL;
}

void backlog_supply(struct backlog *backlog, uint64_t task, size_t argument, const char *text)
{
    struct waiting_event *waiting = number_map_find(&backlog->calls, task);
    if (!waiting || !waiting->call.addresses[argument])
        return;
    struct field_value *value = &waiting->values[waiting->event.type->context_count + argument];
    free((void *)value->text);
    *value = copy_of(text, strlen(text));
    waiting->call.addresses[argument] = 0;
}

void backlog_settle(struct backlog *backlog, uint64_t task, bool has_bad_address)
{
    struct waiting_event *waiting = number_map_remove(&backlog->calls, task);
    if (!waiting)
        return;
    waiting->lacks_strings = false;
    backlog->given_up += !has_bad_address && has_unread(&waiting->call);
}

static void peek(struct waiting_event *waiting)
{
    char *path = arena_printf(NULL, "/proc/%d/mem", waiting->call.tid);
    int memory = waiting->call.tid ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    waiting->is_peeked = true;
    for (size_t i = 0; memory >= 0 && i < FUNCTION_ARGUMENTS; i++) {
        char text[PATH_MAX];
        ssize_t count = waiting->call.addresses[i]
                            ? pread(memory, text, sizeof text - 1, (off_t)waiting->call.addresses[i])
                            : 0;
        if (count > 0)
            waiting->peeked[i] = arena_text(NULL, text, strnlen(text, (size_t)count));
    }
    file_close(&memory);
    free(path);
}

static void review(struct backlog *backlog, struct waiting_event *waiting, int64_t now)
{
    int64_t age = now - waiting->event.time;
    bool is_overdue = age > LONGEST_WAIT || backlog->events.count - backlog->first > MOST_WAITING;
    if (!waiting->is_peeked && (age > USUAL_CALL || is_overdue)) {
        peek(waiting);
        if (!is_overdue)
            return;
    }
    for (size_t i = 0; i < FUNCTION_ARGUMENTS; i++)
        if (waiting->peeked[i])
            backlog_supply(backlog, waiting->call.task, i, waiting->peeked[i]);
    if (is_overdue || !has_unread(&waiting->call))
        backlog_settle(backlog, waiting->call.task, false);
}

void backlog_review(struct backlog *backlog, int64_t now)
{
    /* Settling one changes the map. */
    VECTOR(struct waiting_event *) calls = {0};
    for (size_t i = 0; backlog->calls.count && i < backlog->calls.capacity; i++)
        if (backlog->calls.slots[i].value)
            vector_push(NULL, &calls, backlog->calls.slots[i].value);
    vector_each(call, &calls)
        review(backlog, *call, now);
    free((void *)calls.items);
}

static void drop_first(struct backlog *backlog)
{
    struct waiting_event *waiting = backlog->events.items[backlog->first++];
    for (size_t i = 0; i < waiting->event.type->fields.count; i++)
        free((void *)waiting->values[i].text);
    for (size_t i = 0; i < FUNCTION_ARGUMENTS; i++)
        free(waiting->peeked[i]);
    free(waiting->call.judge);
    free(waiting);
}

bool backlog_play(struct backlog *backlog, struct sink *sink)
{
    bool goes_on = true;
    while (goes_on && !backlog_is_empty(backlog) && !backlog->events.items[backlog->first]->lacks_strings) {
        const struct waiting_event *waiting = backlog->events.items[backlog->first];
        const struct judge *judge = waiting->call.judge;
        if (!judge || judge->accepts(judge, &waiting->event))
            goes_on = sink->event(sink, &waiting->event);
        drop_first(backlog);
    }
    size_t left = backlog->events.count - backlog->first;
    if (backlog->first > left) {
        memmove((void *)backlog->events.items, (void *)(backlog->events.items + backlog->first),
                left * sizeof(struct waiting_event *));
        backlog->events.count = left;
        backlog->first = 0;
    }
    return goes_on;
}

int64_t backlog_horizon(const struct backlog *backlog)
{
    return backlog_is_empty(backlog) ? INT64_MAX : backlog->events.items[backlog->first]->event.time - 1;
}

void backlog_free(struct backlog *backlog)
{
    while (!backlog_is_empty(backlog))
        drop_first(backlog);
    free((void *)backlog->events.items);
    free(backlog->calls.slots);
}
