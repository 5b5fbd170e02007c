#include "tools/live/source.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "support/map.h"
#include "support/report.h"
#include "support/system/clock.h"
#include "tools/live/calls.h"
#include "tools/live/host_dump.h"
#include "tools/live/provided.h"

/* A reader close behind a writer takes its cache lines away, so small passes are spaced out. */
#define GATHERING_TIME (200 * MICROSECOND)
#define SCRIPT_NAME "<recording>"

enum {
    MANY_HANDLERS = 200,
    LARGE_PASS = 8192,
    MAX_VALUES = 256,
    MAX_MARKER_TYPES = 16384,
    PROCESS_RING_GROWTH = 4, /* 4 MiB for each thread */
    KERNEL_RING_GROWTH = 5,  /* 8 MiB for each CPU, and for each level of interrupts that it reaches */
    KERNEL_STRING_SIZE = 4096,
};

struct player {
    struct tap tap;
    struct dump_writer dump;
    struct live_source *live;
    struct sink *sink;
    bool goes_on;
    struct emission **emissions; /* by the bundle's format */
    struct map markers;          /* from "COUNT FLOATS PROVIDER:NAME" to its type */
    uint32_t cpu_count;
    int64_t time, now; /* monotonic: of the last event, and when the clock was last read */
    int64_t pass_time; /* when the latest pass over the rings began */
    uint64_t missed, in_pass;
    struct provided_types provided;
    uint64_t unsound; /* records of those that were written over */
    struct backlog backlog;
    struct newcomer newcomer;
    struct field_value values[MAX_VALUES];
    struct encoded_stack stacks[2]; /* the kernel's and the program's, in the order of their contexts */
};

/* Monotonic, on the machine where the probes are. */
static int64_t time_there(const struct live_source *live)
{
    return live->script.host ? live->script.host->time : clock_steady();
}

static uint32_t cpu_count(const struct host *host)
{
    return host ? host->cpu_count : (uint32_t)sysconf(_SC_NPROCESSORS_CONF);
}

/* A hit reads the clock before it takes its place among the records, so its time may be behind that of the
 * record before. That one was then made during this hit, so its time is as true. No two times are equal,
 * which keeps the order across CPUs. `unread` is NULL unless the event lacks strings. */
static inline void deliver(struct player *player, const struct event_type *type, int64_t time, uint64_t cpu,
                           const struct unread_call *unread)
{
    if (time > player->now)
        player->now = time_there(player->live);
    time = time < player->now ? time : player->now;
    player->time = time > player->time ? time : player->time + 1;
    struct event event = {type, player->time + player->live->source.clock_offset,
                          cpu < player->cpu_count ? (uint32_t)cpu : 0, player->values};
    if (!unread && backlog_is_empty(&player->backlog)) {
        player->goes_on = player->goes_on && player->sink->event(player->sink, &event);
        return;
    }
    backlog_add(&player->backlog, &event, unread);
    player->goes_on = player->goes_on && backlog_play(&player->backlog, player->sink);
}

static inline void take_fields(struct player *player, const field_list *fields, size_t from,
                               struct values *values)
{
    for (size_t i = from; i < fields->count; i++)
        player->values[i] = field_has_bytes(&fields->items[i])
                                ? take_text(values)
                                : (struct field_value){take_long(values), NULL};
}

static inline void take_contexts(struct player *player, const field_list *contexts, struct values *values)
{
    struct encoded_stack *stack = player->stacks;
    take_fields(player, contexts, 0, values);
    for (size_t i = 0; i < contexts->count; i++)
        if (contexts->items[i].kind == FIELD_ENCODED)
            player->values[i] = context_encode_stack(player->values[i].text, stack++);
}

static bool names_marker(const char *type_name, struct field_value provider, struct field_value name)
{
    return strncmp(type_name, provider.text, (size_t)provider.number) == 0 &&
           type_name[provider.number] == ':' && strcmp(type_name + provider.number + 1, name.text) == 0;
}

/* A probe point leaves a marker to a rule that takes every hit of it by its name. */
static bool stands_for(const struct plan *plan, const struct rule *rule, const char *marker)
{
    rule_list rules =
        plan_accepting(NULL, plan, (struct event_identity){RULE_MARKER, marker, NULL, LEVEL_DEFAULT});
    bool is_its_own = rule->kind == RULE_POINT && (!rules.count || rules.items[0]->filter);
    vector_each(each, &rules)
        is_its_own |= *each == rule;
    free((void *)rules.items);
    return is_its_own;
}

/* NULL if it is for another rule to record this marker, or for none. */
static const struct event_type *find_marker_type(struct player *player, const struct emission *emission,
                                                 const char *name)
{
    struct recording_script *script = &player->live->script;
    struct arena *arena = &player->live->source.arena;
    if (!stands_for(script->plan, emission->rule, name))
        return NULL;
    char key[256];
    snprintf(key, sizeof key, "%zu %" PRIx64 " %s", emission->operand_count, emission->floats, name);
    struct event_type *type = map_get(&player->markers, key);
    if (type || player->markers.count >= MAX_MARKER_TYPES)
        return type;
    type = script_add_type(script, name, DOMAIN_USER);
    for (size_t i = 1; i <= emission->operand_count; i++)
        vector_push(arena, &type->fields,
                    (struct field){arena_printf(arena, "arg%zu", i),
                                   emission->floats >> (i - 1) & 1 ? FIELD_FLOAT : FIELD_SIGNED,
                                   sizeof(int64_t), false, NULL});
    map_put(arena, &player->markers, arena_text(arena, key, strlen(key)), type);
    return type;
}

static const struct event_type *marker_type(struct player *player, struct emission *emission,
                                            struct field_value provider, struct field_value name)
{
    if (emission->name)
        return emission->type ? emission->type
                              : (emission->type = find_marker_type(player, emission, emission->name));
    if (emission->type && names_marker(emission->type->name, provider, name))
        return emission->type;
    char full[200];
    snprintf(full, sizeof full, "%s:%s", provider.text, name.text);
    return emission->type = find_marker_type(player, emission, full);
}

/* A field that is a float has the bits of a double. */
static void widen_singles(struct field_value *operands, size_t count, uint64_t signature)
{
    for (size_t i = 0; i < count; i++) {
        if (!(signature >> (SIGNATURE_FLOATS_SHIFT + i) & 1) ||
            signature_field(signature, i + 1) != sizeof(float))
            continue;
        uint32_t bits = (uint32_t)operands[i].number;
        float single;
        memcpy(&single, &bits, sizeof single);
        memcpy(&operands[i].number, &(double){single}, sizeof(double));
    }
}

/* Its fields go after the first `from`. NULL if it is not to be recorded. */
static const struct event_type *take_marker(struct player *player, struct emission *emission, size_t from,
                                            struct values *values)
{
    struct field_value provider = emission->name ? (struct field_value){0} : take_text(values);
    struct field_value name = emission->name ? (struct field_value){0} : take_text(values);
    uint64_t signature = (uint64_t)take_long(values);
    if (emission->floats != signature >> SIGNATURE_FLOATS_SHIFT) {
        emission->floats = signature >> SIGNATURE_FLOATS_SHIFT;
        emission->type = NULL;
    }
    const struct event_type *type = marker_type(player, emission, provider, name);
    if (type)
        take_fields(player, &type->fields, from, values);
    if (type && emission->floats)
        widen_singles(player->values + from, emission->operand_count, signature);
    return type;
}

static const struct event_type *take_provided(struct player *player, struct field_value *payload,
                                              struct values *values)
{
    uint64_t facts = (uint64_t)take_long(values);
    const struct string *bytes = take_string(values);
    *payload = (struct field_value){(int64_t)bytes->length, bytes->bytes};
    const struct event_type *type =
        provided_type_of(&player->provided, &player->live->script, facts, *payload);
    player->unsound += !type;
    return type;
}

static void on_notice(struct tap *tap, const char *bytes, size_t size)
{
    struct player *player = (struct player *)tap;
    provided_take_notice(&player->provided, &player->live->script, bytes, size);
}

static bool has_been_replaced(const struct live_source *live)
{
    return live->to_later && changeover_is_done(live->to_later);
}

/* While one source replaces another, an event belongs to only one of them. */
static bool is_own(struct player *player, const struct emission *emission, const struct sighting *sighting)
{
    struct changeover *to_later = player->live->to_later;
    return !to_later || (newcomer_takes(&player->newcomer, sighting, emission->is_tracepoint) &&
                         changeover_old_takes(to_later, sighting));
}

static bool on_record(struct tap *tap, uint32_t format, const uint64_t *words, uint64_t count)
{
    struct player *player = (struct player *)tap;
    struct emission *emission = player->emissions[format];
    if (!emission) {
        struct tap *other = player->live->addition_tap;
        return other && other->record(other, format, words, count);
    }
    struct values values = {words, words + count};
    int64_t time = take_long(&values);
    if (player->live->script.counts_ticks && !player->live->script.runs_in_kernel)
        time = tick_clock_time(&player->live->ticks, time);
    uint64_t cpu = (uint64_t)take_long(&values);
    uint64_t task = emission->domain == DOMAIN_KERNEL ? (uint64_t)take_long(&values) : 0;
    const field_list *contexts = &player->live->script.contexts[emission->domain];
    take_contexts(player, contexts, &values);
    player->in_pass++;

    const struct event_type *type = emission->type;
    struct call_record call = {&player->live->script, &player->backlog, task, &values,
                               player->values + contexts->count};
    struct unread_call unread = {0};
    if (emission->kind == EMITS_TRACEF) {
        player->values[contexts->count] = player->values[contexts->count + 1] = take_text(&values);
    } else if (emission->kind == EMITS_CALL_ENTRY) {
        type = calls_take_entry(&call, &unread);
    } else if (emission->kind == EMITS_CALL_EXIT) {
        type = calls_take_exit(&call);
    } else if (emission->kind == EMITS_EXEC_PATH) {
        calls_take_exec_path(&call);
    } else if (emission->kind == EMITS_PROVIDED) {
        type = take_provided(player, &player->values[contexts->count], &values);
    } else if (emission->kind == EMITS_MARKER) {
        type = take_marker(player, emission, contexts->count, &values);
    } else if (type) {
        take_fields(player, &type->fields, contexts->count, &values);
    }
    if (type && is_own(player, emission, &(struct sighting){type, task, time}))
        deliver(player, type, time, cpu, unread.task ? &unread : NULL);
    else
        free(unread.judge);
    return true;
}

/* The dump is dated just before the first hits were let in, so that no hit is moved to make way for it. */
static void on_dump_event(struct dump_writer *dump, enum dump_event event, const struct field_value *values)
{
    struct player *player = (struct player *)((char *)dump - offsetof(struct player, dump));
    const struct event_type *type = player->live->script.dump[event];
    for (size_t i = 0; i < type->context_count; i++) {
        const char *name = type->fields.items[i].name;
        bool is_own_id =
            strcmp(name + (*name == 'v'), "pid") == 0 || strcmp(name + (*name == 'v'), "tid") == 0;
        player->values[i] = (struct field_value){is_own_id ? dump->author : 0, NULL};
        if (type->fields.items[i].kind == FIELD_STRING)
            player->values[i] = strcmp(name, "procname") == 0
                                    ? (struct field_value){sizeof "tscript" - 1, "tscript"}
                                    : (struct field_value){0, ""};
        if (type->fields.items[i].kind == FIELD_ENCODED)
            player->values[i] = context_encode_stack("", player->stacks);
    }
    memcpy(player->values + type->context_count, values,
           (type->fields.count - type->context_count) * sizeof *values);
    player->live->dump_count++;
    deliver(player, type, player->time, 0, NULL);
}

static void on_armed(struct tap *tap, pid_t target)
{
    struct player *player = (struct player *)tap;
    struct live_source *live = player->live;
    /* A successor has had hits since it took the first process over. */
    player->time = (run_is_successor(&live->run) ? player->now : time_there(live)) - MILLISECOND;
    live->source.start = player->time + live->source.clock_offset;
    live->source.target = target;
    live->source.is_target_only = live->script.follows_target;
    for (enum dump_event event = 0; event < DUMP_EVENTS; event++)
        player->dump.is_wanted[event] = live->script.dump[event];
    if (live->script.follows_target) {
        player->dump.roots = live->script.targets;
        vector_push(&live->source.arena, &player->dump.roots, target);
    }
    if (live->script.dump[DUMP_START])
        state_dump_write_of(live->script.host, &player->dump);
    player->goes_on = player->goes_on && (!player->sink->tick || player->sink->tick(player->sink));
}

static bool on_drained(struct tap *tap, uint64_t missed)
{
    struct player *player = (struct player *)tap;
    struct sink *sink = player->sink;
    if (!player->time)
        return false;
    if (player->live->addition_tap)
        player->live->addition_tap->drained(player->live->addition_tap, missed);
    missed += player->unsound;
    /* What is missed before this source has taken over, or after another has, is not missing from the trace.
     */
    bool is_on_duty = !has_been_replaced(player->live) &&
                      (!player->newcomer.changeover || changeover_is_done(player->newcomer.changeover));
    if (missed > player->missed && sink->loss && is_on_duty)
        sink->loss(sink, missed - player->missed);
    player->missed = missed > player->missed ? missed : player->missed;
    /* Without this, a counter that starts again after the machine has slept would never look new. */
    if (player->live->script.counts_ticks)
        tick_clock_update(&player->live->ticks);
    if (player->in_pass && player->in_pass < LARGE_PASS && !player->live->script.host)
        clock_sleep(GATHERING_TIME);
    player->in_pass = 0;
    struct event_source *source = &player->live->source;
    source->progress =
        (player->pass_time > player->time ? player->pass_time : player->time) + source->clock_offset;
    backlog_review(&player->backlog, source->progress);
    player->goes_on = player->goes_on && backlog_play(&player->backlog, sink);
    if (backlog_horizon(&player->backlog) < source->progress)
        source->progress = backlog_horizon(&player->backlog);
    if (player->pass_time)
        newcomer_ask(&player->newcomer);
    if (player->live->to_later)
        changeover_old_has_passed(player->live->to_later, player->pass_time);
    player->pass_time = time_there(player->live);
    player->goes_on = player->goes_on && (!sink->tick || sink->tick(sink));
    return player->goes_on && !(has_been_replaced(player->live) && backlog_is_empty(&player->backlog));
}

static bool play(struct event_source *source, struct sink *sink, struct problem *problem)
{
    struct live_source *live = (struct live_source *)source;
    struct player *player = arena_new(&source->arena, struct player);
    *player = (struct player){
        .tap = {on_armed, on_record, on_drained, on_notice},
        .dump.emit = on_dump_event,
        .live = live,
        .sink = sink,
        .goes_on = true,
        .emissions = arena_array(&source->arena, struct emission *, live->bundle.formats.count),
        .cpu_count = cpu_count(live->script.host),
        .now = time_there(live),
        .newcomer.changeover = live->from_earlier,
    };
    for (size_t i = 0; i < live->bundle.formats.count; i++) {
        const struct bundle_format *format = &live->bundle.formats.items[i];
        const char *prefix = format->directives.count ? format->directives.items[0].prefix : "";
        size_t number = strncmp(prefix, EMISSION_MARK, strlen(EMISSION_MARK)) == 0
                            ? strtoul(prefix + strlen(EMISSION_MARK), NULL, 10)
                            : SIZE_MAX;
        player->emissions[i] =
            number < live->script.emissions.count ? &live->script.emissions.items[number] : NULL;
    }
    live->run.tap = &player->tap;
    live->run.hides_errors = true;
    bool ok = runtime_run(&live->bundle, &live->run, problem);
    backlog_review(&player->backlog, INT64_MAX);
    if (player->goes_on)
        backlog_play(&player->backlog, sink);
    if (player->goes_on && player->backlog.given_up)
        report_warning("%" PRIu64 " system calls have an empty string in place of one that could not be read",
                       player->backlog.given_up);
    backlog_free(&player->backlog);
    arena_free(&player->newcomer.arena);
    return ok;
}

/* The least at which a ring has the script's size. */
static uint64_t ring_growth_for(const struct recording_script *script, uint64_t usual)
{
    uint64_t growth = 0;
    while (growth < MAX_RING_GROWTH && RING_WORDS * sizeof(uint64_t) << growth < script->buffer_size)
        growth++;
    return script->buffer_size ? growth : usual;
}

/* In a process, only the pages that are used cost anything. */
static struct limits choose_limits(const struct recording_script *script)
{
    if (!script->runs_in_kernel)
        return (struct limits){.string_size = MAX_STRING_SIZE,
                               .errors = INT64_MAX,
                               .memory = MAX_MEMORY,
                               .ring_growth = ring_growth_for(script, PROCESS_RING_GROWTH)};
    struct limits limits = {.string_size = KERNEL_STRING_SIZE,
                            .errors = INT64_MAX,
                            .ring_growth = ring_growth_for(script, KERNEL_RING_GROWTH) + 1};
    do {
        uint64_t ring = RING_WORDS * sizeof(uint64_t) << --limits.ring_growth;
        limits.memory = cpu_count(script->host) * (3 * ring + MEBIBYTE / 2) + 14 * MEBIBYTE;
    } while (limits.memory > 256 * MEBIBYTE && limits.ring_growth);
    limits.memory = limits.memory < 256 * MEBIBYTE ? limits.memory : 256 * MEBIBYTE;
    return limits;
}

static void release(struct event_source *source)
{
    buffer_free(&((struct live_source *)source)->script.text);
}

static bool compile(struct live_source *live, struct problem *problem)
{
    const struct recording_script *script = &live->script;
    struct compile_options options = script->catalogue->options;
    options.limits = choose_limits(script);
    if (!script->runs_in_kernel) {
        options.runtime = RUNTIME_USER;
        options.runtime_is_given = true;
    }
    if (script->runs_in_kernel && script->emissions.count > MANY_HANDLERS)
        report_note("compiling %zu probes, at about 40 a second", script->emissions.count);
    if (options.run->verbose)
        report_note("recording with this script:\n%s", script->text.bytes);
    struct compiled compiled;
    bool ok =
        compile_script(&options, (struct script){SCRIPT_NAME, {script->text.bytes, script->text.length}},
                       &compiled, problem);
    diagnostics_show(&compiled.diagnostics, false, COLOUR_IF_IT_SUITS);
    live->bundle = compiled.bundle;
    return ok;
}

/* Has messages name the places of the addition, which ends the text, as they are in its own file. */
static void relocate_addition(struct live_source *live)
{
    const struct recording_script *script = &live->script;
    const char *start = script->text.bytes + script->text.length - strlen(script->addition);
    unsigned long lines_before = 0;
    for (const char *next = script->text.bytes; next < start; next++)
        lines_before += *next == '\n';
    vector_each(place, &live->bundle.locations) {
        char *rest;
        if (strncmp(*place, SCRIPT_NAME ":", sizeof SCRIPT_NAME) != 0)
            continue;
        unsigned long line = strtoul(*place + sizeof SCRIPT_NAME, &rest, 10);
        if (line > lines_before)
            *place = arena_printf(&live->source.arena, "%s:%lu%s", script->addition_file, line - lines_before,
                                  rest);
    }
    live->run.added_file = script->addition_file;
}

struct live_source *live_open(const struct recording_script *script, struct problem *problem)
{
    struct live_source *live = (struct live_source *)events_create(sizeof *live);
    struct event_source *source = &live->source;
    struct utsname *system = arena_new(&source->arena, struct utsname);
    uname(system);
    const struct run_options *run = script->catalogue->options.run;
    struct host *host = run->host;
    source->clock_offset = host ? host->clock_offset : clock_steady_origin();
    source->host = host ? host->name : system->nodename;
    source->release = host ? host->release : system->release;
    source->machine = arch_of_host(host);
    source->play = play;
    source->release_resources = release;
    live->script = *script;
    live->script.host = host;
    live->script.source = source;
    live->script.counts_ticks = !script->runs_in_kernel && !host && tick_clock_start(&live->ticks);
    bool ok = script_generate(&live->script, problem);
    if (script->addition)
        buffer_printf(&live->script.text, "\n%s", script->addition);
    vector_each(type, &source->types)
        if ((*type)->fields.count > MAX_VALUES)
            ok = problem_set(problem, "%s has more than %d variables", (*type)->name, MAX_VALUES);
    if (!ok || !compile(live, problem)) {
        events_close(source);
        return NULL;
    }
    live->run = *run;
    live->run.output = STDOUT_FILENO;
    if (script->addition)
        relocate_addition(live);
    return live;
}
