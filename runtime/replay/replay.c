#include "runtime/replay/replay.h"

#include <string.h>
#include <unistd.h>

#include "runtime/control/session.h"

static struct replay *replay_of(const struct session *session)
{
    return (struct replay *)session->options->feed;
}

/* Reads may go a little past the end, as strings are read by the word. */
static bool copy_out(void *into, uint64_t size, const void *bytes, uint64_t length, uint64_t offset)
{
    if (offset > length + sizeof(uint64_t))
        return false;
    memset(into, 0, size);
    if (offset < length)
        memcpy(into, (const char *)bytes + offset, size < length - offset ? size : length - offset);
    return true;
}

static bool read_recorded(struct control_context *context, void *into, uint64_t address, uint64_t size)
{
    struct replay *replay = replay_of(context->owner);
    uint64_t place = (address - RECORDED_STRINGS) >> RECORDED_STRING_SHIFT;
    if (place < replay->row_length && replay->row[place].text)
        return copy_out(into, size, replay->row[place].text, (uint64_t)replay->row[place].number,
                        address % (1 << RECORDED_STRING_SHIFT));
    uint64_t tid = (address - RECORDED_TASKS) >> RECORDED_TASK_SHIFT;
    struct recorded_task task = {0};
    if (tid > UINT32_MAX)
        return false;
    replay->describe_task(replay, (int32_t)tid, &task);
    return copy_out(into, size, &task, sizeof task, address % (1 << RECORDED_TASK_SHIFT));
}

/* Outside events, context functions describe tscript itself, as they do in a live run. */
static void leave_event(struct replay *replay, int64_t time)
{
    memset(replay->row, 0, replay->row_length * sizeof *replay->row);
    replay->row[FACT_TIME].number = time;
    replay->row[FACT_PID].number = replay->row[FACT_TID].number = getpid();
    replay->row[FACT_THREAD_NAME] = (struct recorded_value){sizeof "tscript" - 1, "tscript"};
}

void replay_note_target(const struct replay *replay, int64_t pid)
{
    if (pid > 0)
        region_note_target(&replay->session->region, pid, true);
}

static void start(struct feed *feed, struct session *session)
{
    struct replay *replay = (struct replay *)feed;
    const struct bundle *bundle = session->bundle;
    replay->session = session;
    replay->handlers = arena_array(&session->arena, handler_function *, bundle->probes.count);
    for (size_t i = 0; i < bundle->probes.count; i++) {
        const struct bundle_probe *probe = &bundle->probes.items[i];
        handlers_find(session, probe->handler, (void *)&replay->handlers[i]);
        if (probe->attachment.kind == PROBE_TIMER)
            vector_push(&session->arena, &session->timers,
                        (struct timer){probe, replay->start + probe->attachment.timer.period});
    }
    replay->end = session->options->duration ? replay->start + session->options->duration : INT64_MAX;
    session->region.header->target = replay->target;
    replay_note_target(replay, replay->target);
    session->region.header->clocks.controller_lead = replay->clock_offset;
    session->context->recorded = replay->row;
    session->context->read_recorded = read_recorded;
    leave_event(replay, replay->start);
}

static bool is_stopped(const struct session *session)
{
    return LOAD_ACQUIRE(session->region.header->stop) || session->output.error;
}

/* Timers are never randomised here, so that a replay gives one answer. */
bool replay_advance(struct replay *replay, int64_t time)
{
    struct session *session = replay->session;
    int64_t until = time < replay->end ? time : replay->end;
    while (!is_stopped(session)) {
        struct timer *first = NULL;
        vector_each(timer, &session->timers)
            if (timer->due <= until && (!first || timer->due < first->due))
                first = timer;
        if (!first) {
            replay->row[FACT_TIME].number = until;
            return time <= replay->end;
        }
        leave_event(replay, first->due);
        replay_fire(replay, (size_t)(first->probe - session->bundle->probes.items), NULL);
        if (__builtin_add_overflow(first->due, first->probe->attachment.timer.period, &first->due))
            break;
    }
    return false;
}

void replay_flush(struct replay *replay)
{
    drain_flush(replay->session);
}

void replay_fire(struct replay *replay, size_t probe, const uint64_t *operands)
{
    struct context *context = &replay->session->context->context;
    if (operands)
        memcpy(context->operands, operands, sizeof context->operands);
    if (!is_stopped(replay->session))
        replay->handlers[probe](context);
}

static bool play(struct feed *feed, struct session *session, struct problem *problem)
{
    struct replay *replay = (struct replay *)feed;
    bool ok = replay->play(replay, session->bundle, problem);
    leave_event(replay, replay->row[FACT_TIME].number);
    if (ok)
        problem->text[0] = '\0';
    return ok;
}

void replay_init(struct replay *replay)
{
    replay->feed = (struct feed){start, play};
}
