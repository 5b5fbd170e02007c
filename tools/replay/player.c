#include "tools/replay/player.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "probes/kernel/syscall_table.h"
#include "runtime/replay/replay.h"
#include "support/report.h"
#include "trace/lttng_names.h"
#include "trace/progress.h"
#include "trace/relay/reader.h"
#include "trace/threads.h"

enum {
    FOREIGN_CALL = SYSCALL_LIMIT - 1, /* the number of every call that the trace's machine lacks */
    MAX_GENERATIONS = 64,
};

static const char PROCESS_STATE[] = "lttng_statedump_process_state";

/* What to do with one type of event. */
struct route {
    probe_numbers probes;
    struct recorded_value name, short_name;
    int user, group;   /* contexts */
    int described;     /* the field with the thread that an event of the state dump is about */
    bool is_in_target; /* it was recorded only in targets and their descendants */
    bool is_call, is_exit;
    uint64_t call_number;
    int arguments[FUNCTION_ARGUMENTS], result;
};

/* A thread's system call in progress, whose arguments its exit does not repeat. */
struct call {
    const struct route *entry;
    uint64_t arguments[FUNCTION_ARGUMENTS];
    bool is_text[FUNCTION_ARGUMENTS];
    struct buffer texts[FUNCTION_ARGUMENTS];
};

struct player {
    struct replay replay;
    struct sink sink;
    struct event_source *source;
    const struct replay_probes *points;
    size_t compiled_types; /* the source had so many when the script was compiled */
    const struct bundle *bundle;
    const pid_list *chosen; /* by -x, in place of the recording's targets */
    struct threads threads;
    VECTOR(struct route *) routes; /* by the number of the type */
    struct number_map calls;       /* by thread, or by CPU where the thread is unknown */
    bool wants_exits;
    uint64_t lost;
    bool is_cut_off; /* from a live session */
    struct problem cause;
};

static struct player *player_of(struct sink *sink)
{
    return (struct player *)((char *)sink - offsetof(struct player, sink));
}

static struct recorded_value text_value(const char *text)
{
    return (struct recorded_value){(int64_t)strlen(text), text};
}

/* Arguments are found by name, as LTTng leaves out those that only receive results. If no name is known, they
 * are taken in order. */
static void route_call(struct arena *arena, const struct arch *machine, struct route *route,
                       const struct event_type *type)
{
    const struct syscall *call = syscall_by_name(machine, route->short_name.text);
    struct syscall_argument arguments[FUNCTION_ARGUMENTS];
    size_t count = call ? syscall_arguments(arena, call, arguments) : 0;
    bool has_all = !call || type->fields.count - type->context_count == count;
    route->call_number = call ? (uint64_t)call->number : FOREIGN_CALL;
    route->result = event_type_field(type, "ret");
    for (size_t i = 0; i < FUNCTION_ARGUMENTS; i++) {
        route->arguments[i] = i < count ? event_type_field(type, arguments[i].name) : NO_FIELD;
        if (route->arguments[i] == NO_FIELD && has_all && type->context_count + i < type->fields.count)
            route->arguments[i] = (int)(type->context_count + i);
    }
}

static bool is_recorded_only_in_target(const struct event_source *source, const struct event_type *type)
{
    if (type->domain == DOMAIN_USER)
        return source->target;
    if (strncmp(type->name, "lttng_statedump_", strlen("lttng_statedump_")) == 0)
        return source->is_target_only && strcmp(type->name, PROCESS_STATE) == 0;
    const struct tracepoint *known = lttng_tracepoint(lttng_kernel_name(type->name));
    return source->is_target_only && !(known && known->tasks[0]);
}

static const struct route *route_of(struct player *player, const struct event_type *type)
{
    struct arena *arena = &player->threads.arena;
    vector_reach(arena, &player->routes, type->number);
    struct route *route = player->routes.items[type->number];
    if (route)
        return route;
    route = player->routes.items[type->number] = arena_new(arena, struct route);
    *route = (struct route){.name = text_value(type->name),
                            .short_name = text_value(recorded_short_name(player->source, type)),
                            .user = event_type_context_or_virtual(type, "uid"),
                            .group = event_type_context_or_virtual(type, "gid")};
    route->described = strcmp(type->name, PROCESS_STATE) == 0 ? event_type_field(type, "tid") : NO_FIELD;
    route->is_in_target = !player->chosen->count && is_recorded_only_in_target(player->source, type);
    route->is_call = lttng_call_of(player->source, type, &route->is_exit);
    if (route->is_call)
        route_call(arena, player->source->machine, route, type);
    for (size_t i = 0; i < player->bundle->probes.count; i++) {
        const struct attachment *attachment = &player->bundle->probes.items[i].attachment;
        const struct recorded_payload *wanted = &attachment->recorded;
        if (attachment->kind == PROBE_RECORDED &&
            (wanted->events == RECORDED_ONE_TYPE
                 ? wanted->type == type->number
                 : route->is_call && route->is_exit == (wanted->events == RECORDED_CALL_EXITS)))
            vector_push(arena, &route->probes, i);
    }
    if (type->number >= player->compiled_types)
        replay_route_late(player->points, arena, type, &route->probes);
    return route;
}

static void enter_call(struct call *call, const struct route *route, const struct event *event)
{
    call->entry = route;
    for (size_t i = 0; i < FUNCTION_ARGUMENTS; i++) {
        int field = route->arguments[i];
        call->arguments[i] = (uint64_t)event_number(event, field);
        call->is_text[i] = field != NO_FIELD && event->type->fields.items[field].kind == FIELD_STRING;
        call->texts[i].length = 0;
        if (call->is_text[i])
            buffer_add_text(&call->texts[i], event_text(event, field));
    }
}

/* Returns whether it is known which call this is. Before LTTng 2.6, an exit did not say. */
static bool take_call(struct player *player, const struct route *route, const struct event *event,
                      const struct thread *thread, uint64_t *operands)
{
    struct call *call = number_map_obtain(&player->threads.arena, &player->calls,
                                          thread ? (uintptr_t)thread : event->cpu, sizeof *call);
    if (!route->is_exit)
        enter_call(call, route, event);
    const struct route *entry = call->entry;
    const struct route *named = route->short_name.number ? route : entry;
    call->entry = route->is_exit ? NULL : entry;
    if (!named)
        return false;
    struct recorded_value *row = player->replay.row;
    for (size_t i = 0; entry && entry->call_number == named->call_number && i < FUNCTION_ARGUMENTS; i++) {
        size_t place = player->replay.row_length - 1 - i;
        row[place] = (struct recorded_value){(int64_t)call->texts[i].length, call->texts[i].bytes};
        operands[i] = call->is_text[i] ? (uint64_t)recorded_string_address(place) : call->arguments[i];
    }
    row[FACT_SHORT_NAME] = named->short_name;
    operands[SYSCALL_REGISTERS_OPERAND] = operands[1];
    operands[1] = operands[SYSCALL_NUMBER_OPERAND] = named->call_number;
    operands[SYSCALL_RETURNED_OPERAND] = route->is_exit;
    operands[RETURN_OPERAND] = (uint64_t)event_number(event, route->is_exit ? route->result : NO_FIELD);
    return true;
}

static void fill_row(struct recorded_value *row, const struct route *route, const struct event *event,
                     const struct thread *thread)
{
    static const struct thread UNKNOWN = {.tid = -1, .pid = -1, .ppid = -1};
    thread = thread ? thread : &UNKNOWN;
    row[FACT_CPU].number = event->cpu;
    row[FACT_TID].number = thread->tid;
    row[FACT_PID].number = thread->pid;
    row[FACT_PPID].number = thread->ppid;
    row[FACT_THREAD_NAME] = text_value(thread->name);
    row[FACT_UID].number = event_number(event, route->user);
    row[FACT_GID].number = event_number(event, route->group);
    row[FACT_TASK].number = RECORDED_TASKS + ((int64_t)(uint32_t)thread->tid << RECORDED_TASK_SHIFT);
    row[FACT_EVENT_NAME] = route->name;
    row[FACT_SHORT_NAME] = route->short_name;
    for (size_t i = 0; i < event_type_value_count(event->type); i++)
        row[FIRST_FIELD + i] = (struct recorded_value){event->values[i].number, event->values[i].text};
}

static bool descends_from_target(const struct player *player, const struct thread *thread)
{
    for (int i = 0; thread && thread->pid > 0 && i < MAX_GENERATIONS; i++) {
        vector_each(pid, player->chosen)
            if (*pid == thread->pid || *pid == thread->ppid)
                return true;
        if (player->replay.target && thread->ppid == player->replay.target)
            return true;
        thread = number_map_find(&player->threads.by_tid, (uint64_t)thread->ppid);
    }
    return false;
}

/* The library's own probe follows forks, but a trace need not have those. */
static void note_targets(struct player *player, const struct route *route, const struct event *event,
                         const struct thread *thread)
{
    if (route->described != NO_FIELD)
        thread = threads_obtain(&player->threads, event_number(event, route->described));
    if (thread && (route->is_in_target || descends_from_target(player, thread)))
        replay_note_target(&player->replay, thread->pid);
}

static bool on_event(struct sink *sink, const struct event *event)
{
    struct player *player = player_of(sink);
    if (!replay_advance(&player->replay, event->time))
        return false;
    const struct thread *thread = threads_follow(&player->threads, event);
    const struct route *route = route_of(player, event->type);
    if (player->bundle->needs & NEEDS_TARGET_SET)
        note_targets(player, route, event, thread);
    if (!route->probes.count && !(route->is_call && player->wants_exits))
        return true;
    struct recorded_value *row = player->replay.row;
    uint64_t operands[MAX_OPERANDS] = {0};
    fill_row(row, route, event, thread);
    bool is_known_call = route->is_call && take_call(player, route, event, thread, operands);
    vector_each(probe, &route->probes)
        if (is_known_call ||
            player->bundle->probes.items[*probe].attachment.recorded.events == RECORDED_ONE_TYPE)
            replay_fire(&player->replay, *probe, is_known_call ? operands : NULL);
    /* A script may keep an address, and the strings are gone after this call. */
    memset(row + FIRST_FIELD, 0, event_type_value_count(event->type) * sizeof *row);
    memset(row + player->replay.row_length - FUNCTION_ARGUMENTS, 0, FUNCTION_ARGUMENTS * sizeof *row);
    return true;
}

static void on_loss(struct sink *sink, uint64_t count)
{
    player_of(sink)->lost += count;
}

static bool on_tick(struct sink *sink)
{
    struct player *player = player_of(sink);
    int64_t progress = player->source->progress;
    bool goes_on =
        replay_advance(&player->replay, progress > player->replay.start ? progress : player->replay.start);
    replay_flush(&player->replay);
    return goes_on;
}

static void describe_task(struct replay *replay, int64_t tid, struct recorded_task *task)
{
    const struct thread *thread = number_map_find(&((struct player *)replay)->threads.by_tid, (uint64_t)tid);
    *task = (struct recorded_task){tid, thread ? thread->pid : tid, thread ? thread->ppid : 0, ""};
    _Static_assert(sizeof task->name == sizeof thread->name, "one is copied to the other");
    if (thread)
        memcpy(task->name, thread->name, sizeof task->name);
    else if (!tid)
        snprintf(task->name, sizeof task->name, "swapper/%d", (int)replay->row[FACT_CPU].number);
}

static bool play(struct replay *replay, const struct bundle *bundle, struct problem *problem)
{
    struct player *player = (struct player *)replay;
    vector_each(probe, &bundle->probes)
        player->wants_exits |= probe->attachment.kind == PROBE_RECORDED &&
                               probe->attachment.recorded.events == RECORDED_CALL_EXITS;
    if (!player->source->is_relayed)
        return events_play_with_progress(player->source, &player->sink, "replaying events", problem);
    /* What came before a break is sound, so the end probes get to report it. */
    player->is_cut_off = !player->source->play(player->source, &player->sink, &player->cause);
    return true;
}

bool replay_run(struct event_source *source, const struct replay_probes *points, const struct bundle *bundle,
                const struct run_options *options, struct problem *problem)
{
    size_t compiled_types = source->types.count;
    /* Even the begin probes go by the session's clock. */
    if (source->is_relayed && !relay_await(source, 0, problem))
        return problem_set(problem, "the script has not run, as nothing came from the session: %s",
                           problem->text);
    struct player player = {
        .replay = {.start = source->start,
                   .clock_offset = source->clock_offset,
                   .target = options->processes.count ? options->processes.items[0] : source->target,
                   .play = play,
                   .describe_task = describe_task},
        .sink = {on_event, on_loss, on_tick},
        .source = source,
        .points = points,
        .compiled_types = compiled_types,
        .bundle = bundle,
        .chosen = &options->processes,
    };
    struct arena *arena = &player.threads.arena;
    size_t most_values = source->is_relayed ? MAX_READ_VALUES : 0;
    vector_each(type, &source->types)
        most_values =
            event_type_value_count(*type) > most_values ? event_type_value_count(*type) : most_values;
    player.replay.row_length = FIRST_FIELD + most_values + FUNCTION_ARGUMENTS;
    player.replay.row = arena_array(arena, struct recorded_value, player.replay.row_length);
    replay_init(&player.replay);

    struct run_options own = *options;
    own.processes.count = 0;
    own.feed = &player.replay.feed;
    bool ok = runtime_run(bundle, &own, problem);
    if (player.lost)
        report_warning("%" PRIu64 " events were lost while the trace was recorded", player.lost);
    for (size_t slot = 0; slot < player.calls.capacity; slot++)
        for (size_t i = 0; player.calls.slots[slot].value && i < FUNCTION_ARGUMENTS; i++)
            buffer_free(&((struct call *)player.calls.slots[slot].value)->texts[i]);
    arena_free(arena);
    if (player.is_cut_off)
        *problem = player.cause;
    return ok && !player.is_cut_off;
}
