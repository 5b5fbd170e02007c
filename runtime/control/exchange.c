#include "runtime/control/exchange.h"

#include <string.h>

#include "abi/control/exchange.h"
#include "runtime/control/session.h"
#include "support/report.h"

struct exporter {
    struct exchange exchange;
    struct buffer *words;
};

struct importer {
    struct feed feed;
    struct exchange exchange;
    struct arena *arena;
    const host_state_list *states;
    int64_t *starts;
    text_list conflicts;
    bool has_refused;
};

bool exchange_is_possible(const struct bundle *bundle)
{
    return image_symbol(&bundle->control, EXCHANGE_SYMBOL);
}

static void run_exchange(struct session *session, struct exchange *exchange)
{
    exchange_function *function;
    handlers_find(session, EXCHANGE_SYMBOL, (void *)&function);
    function(&session->context->context, exchange);
}

static void put(struct exchange *exchange, const void *words, uint64_t count)
{
    buffer_append(((struct exporter *)exchange)->words, words, count * sizeof(uint64_t));
}

/* The first word tells a script without globals from a run that never got so far. */
void exchange_export(struct session *session, struct buffer *words)
{
    struct exporter exporter = {{.step = EXCHANGE_EXPORT, .put = put}, words};
    put(&exporter.exchange, &(uint64_t){0}, 1);
    run_exchange(session, &exporter.exchange);
    if (exporter.exchange.is_malformed)
        words->length = 0;
}

static void note_conflict(struct exchange *exchange, const char *name)
{
    struct importer *importer = (struct importer *)((char *)exchange - offsetof(struct importer, exchange));
    text_list_add(importer->arena, &importer->conflicts, name);
}

static bool take_step(struct importer *importer, struct session *session, const struct host_state *state,
                      enum exchange_step step)
{
    const uint64_t *words = (const uint64_t *)state->words.bytes;
    if (!state->words.length || state->words.length % sizeof *words)
        return false;
    struct exchange *exchange = &importer->exchange;
    *exchange = (struct exchange){.step = step,
                                  .next = words + 1,
                                  .end = words + state->words.length / sizeof *words,
                                  .start = importer->starts,
                                  .note_conflict = note_conflict};
    run_exchange(session, exchange);
    return !exchange->is_malformed && exchange->next == exchange->end;
}

static void import(struct feed *feed, struct session *session)
{
    struct importer *importer = (struct importer *)feed;
    host_state_list sound = {0};
    vector_each(state, importer->states) {
        if (take_step(importer, session, state, EXCHANGE_CHECK))
            vector_push(importer->arena, &sound, *state);
        else
            report_error("the results of %s are left out: they are damaged, or the script has other globals "
                         "there",
                         state->label);
    }
    importer->has_refused = sound.count < importer->states->count;
    vector_each(state, &sound)
        if (!take_step(importer, session, state,
                       state == sound.items ? EXCHANGE_IMPORT_FIRST : EXCHANGE_IMPORT))
            return;
    vector_each(name, &importer->conflicts)
        if (!session->options->quiet)
            report_warning("'%s' differs between hosts, and is no count or aggregate that could be added up; "
                           "the first host's value is used",
                           *name);
}

static bool play_nothing(struct feed *feed, struct session *session, struct problem *problem)
{
    (void)feed, (void)session, (void)problem;
    return true;
}

bool exchange_run_ends(struct arena *arena, const struct bundle *bundle, const struct run_options *options,
                       const host_state_list *states, struct problem *problem)
{
    struct bundle ends = *bundle;
    ends.runtime = ends.program_runtime = ends.maps_runtime = RUNTIME_USER;
    ends.needs &= NEEDS_SHELL;
    ends.probes.items =
        arena_copy(arena, bundle->probes.items, bundle->probes.count * sizeof *bundle->probes.items);
    vector_each(probe, &ends.probes)
        if (probe->attachment.kind != PROBE_END)
            probe->attachment.kind = PROBE_NEVER;
    struct importer importer = {.feed = {import, play_nothing},
                                .arena = arena,
                                .states = states,
                                .starts = arena_array(arena, int64_t, bundle->globals.count + 1)};
    struct run_options own = *options;
    own.command = NULL;
    own.processes.count = 0;
    own.host = NULL;
    own.state = NULL;
    own.feed = &importer.feed;
    return runtime_run(&ends, &own, problem) && !importer.has_refused;
}
