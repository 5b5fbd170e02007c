/* Performance events: perf.sw.*, perf.hw.*, perf.hw_cache.*, perf.type(N).config(M), the hardware
 * breakpoints of kernel.data, and timer.profile. runtime/kernel/attach/perf.c has the other side. */
#include <fnmatch.h>
#include <inttypes.h>
#include <linux/hw_breakpoint.h>
#include <linux/perf_event.h>
#include <stdlib.h>
#include <string.h>

#include "abi/kernel.h"
#include "lang/syntax/unparse.h"
#include "probes/files.h"
#include "probes/prologue.h"
#include "support/system/clock.h"

enum {
    DEFAULT_PERIOD = 1000000,
    DEFAULT_PROFILE_RATE = 250,
    HIGHEST_PROFILE_RATE = 50000,
};

/* Each in the order of its enum in <linux/perf_event.h>. */
static const char *const HARDWARE[] = {"cpu_cycles",
                                       "instructions",
                                       "cache_references",
                                       "cache_misses",
                                       "branch_instructions",
                                       "branch_misses",
                                       "bus_cycles",
                                       "stalled_cycles_frontend",
                                       "stalled_cycles_backend",
                                       "ref_cpu_cycles"};
static const char *const SOFTWARE[] = {"cpu_clock",        "task_clock",       "page_faults",
                                       "context_switches", "cpu_migrations",   "page_faults_min",
                                       "page_faults_maj",  "alignment_faults", "emulation_faults"};
static const char *const CACHES[] = {"l1d", "l1i", "ll", "dtlb", "itlb", "bpu", "node"};
static const char *const ACCESSES[] = {"read", "write", "prefetch"};
static const char *const RESULTS[] = {"access", "miss"};

struct perf_site {
    struct site site;
    const char *prologue;
};

/* A point, as it is taken apart from its end. */
struct request {
    struct probes *probes;
    const struct point *point;
    size_t length;      /* of the part that names events */
    const char *suffix; /* the rest, as text */
    struct perf_payload event;
    const char *program, *counter;
    binding_list *found;
};

static void add_prologue(struct probes *probes, struct program *program, struct routine *handler)
{
    (void)probes;
    prologue_add(program, handler, ((const struct perf_site *)site_of(handler))->prologue);
}

static struct site *add_site(const struct request *request, const char *text, enum probe_kind kind,
                             const char *prologue)
{
    struct perf_site *site =
        (struct perf_site *)site_add(request->probes, &perf_family, sizeof *site, text, kind, request->found);
    site->prologue = prologue;
    site->site.add_prologue = prologue ? add_prologue : NULL;
    return &site->site;
}

static void add_event(const struct request *request, const char *name, uint64_t type, uint64_t config)
{
    struct arena *arena = request->probes->arena;
    const char *text = arena_printf(arena, "%s%s", name, request->suffix);
    struct perf_payload event = request->event;
    event.type = type;
    event.config = config;
    const char *prologue = NULL;
    if (request->program)
        prologue =
            arena_printf(arena, "if (!__runs_program(%s)) next", prologue_quote(arena, request->program));
    /* Threads that come later could get no event of their own, so each CPU's is used. */
    if (event.of_target && request->probes->has_selection && type != PERF_TYPE_BREAKPOINT) {
        event.of_target = false;
        prologue = "if (!target_set_pid(pid())) next";
    }
    if (request->counter) {
        /* @perf finds the counter's number in an array, which this fills before any other probe runs. */
        event.counter = ++request->probes->kernel->counter_count;
        event.period = 0;
        prologue = "next";
        add_site(request, text, PROBE_BEGIN,
                 arena_printf(arena, "__name_counter(%s, %" PRIu64 "); next",
                              prologue_quote(arena, request->counter), event.counter))
            ->attachment.order = -INT64_MAX;
    }
    struct site *site = add_site(request, text, PROBE_PERF, prologue);
    site->attachment.perf = event;
    site->from_wildcard = !request->counter && text_is_glob(point_text(arena, request->point));
}

static void add_if_named(const struct request *request, const char *name, uint64_t type, uint64_t config)
{
    struct arena *arena = request->probes->arena;
    text_list parts = {0};
    for (size_t i = 0; i < request->length; i++)
        vector_push(arena, &parts, request->point->components.items[i].name);
    if (fnmatch(text_list_join(arena, &parts, "."), name, 0) == 0)
        add_event(request, name, type, config);
}

static void add_named_events(const struct request *request)
{
    struct arena *arena = request->probes->arena;
    for (size_t i = 0; i < COUNT_OF(HARDWARE); i++)
        add_if_named(request, arena_printf(arena, "perf.hw.%s", HARDWARE[i]), PERF_TYPE_HARDWARE, i);
    for (size_t i = 0; i < COUNT_OF(SOFTWARE); i++)
        add_if_named(request, arena_printf(arena, "perf.sw.%s", SOFTWARE[i]), PERF_TYPE_SOFTWARE, i);
    for (size_t cache = 0; cache < COUNT_OF(CACHES); cache++)
        for (size_t i = 0; i < COUNT_OF(ACCESSES) * COUNT_OF(RESULTS); i++)
            add_if_named(
                request,
                arena_printf(arena, "perf.hw_cache.%s.%s.%s", CACHES[cache], ACCESSES[i / 2], RESULTS[i % 2]),
                PERF_TYPE_HW_CACHE, cache | i / 2 << 8 | i % 2 << 16);
}

static bool is_number(const struct point_component *part, const char *name, int64_t least)
{
    return strcmp(part->name, name) == 0 && part->argument && part->argument->kind == NODE_NUMBER &&
           part->argument->number >= least;
}

static bool is_text(const struct point_component *part, const char *name)
{
    return strcmp(part->name, name) == 0 && part->argument && part->argument->kind == NODE_STRING;
}

static bool take_program(struct request *request, const char *name, struct problem *problem)
{
    request->program = probes_find_program(request->probes, name);
    return request->program || problem_set(problem, "cannot find the program '%s'", name);
}

static bool take_options(struct request *request, struct problem *problem)
{
    struct point rest = *request->point;
    for (; request->length > 1; request->length--) {
        const struct point_component *part = &request->point->components.items[request->length - 1];
        if (is_number(part, "sample", 1) || is_number(part, "hz", 1)) {
            request->event.period = (uint64_t)part->argument->number;
            request->event.is_frequency = strcmp(part->name, "hz") == 0;
        } else if (is_text(part, "counter")) {
            request->counter = part->argument->text;
        } else if (is_text(part, "process")) {
            if (!take_program(request, part->argument->text, problem))
                return false;
        } else if (strcmp(part->name, "process") == 0 && !part->argument) {
            request->event.of_target = true;
        } else {
            break;
        }
    }
    rest.components.items += request->length;
    rest.components.count -= request->length;
    request->suffix = rest.components.count ? arena_printf(request->probes->arena, ".%s",
                                                           point_text(request->probes->arena, &rest))
                                            : "";
    if (request->counter && (request->program || request->event.of_target))
        return problem_set(problem, "a counter counts for a whole CPU, so it cannot have .process");
    return !request->counter || request->probes->kernel->counter_count < MAX_COUNTERS ||
           problem_set(problem, "a script can have at most %d counters", MAX_COUNTERS);
}

static void resolve_perf(struct request *request, struct problem *problem)
{
    const struct point_component *parts = request->point->components.items;
    request->event.period = DEFAULT_PERIOD;
    if (!take_options(request, problem))
        return;
    bool has_argument = false;
    for (size_t i = 0; i < request->length; i++)
        has_argument |= parts[i].argument != NULL;
    if (request->length == 3 && is_number(&parts[1], "type", 0) && is_number(&parts[2], "config", INT64_MIN))
        add_event(request,
                  arena_printf(request->probes->arena, "perf.type(%" PRId64 ").config(%" PRId64 ")",
                               parts[1].argument->number, parts[2].argument->number),
                  (uint64_t)parts[1].argument->number, (uint64_t)parts[2].argument->number);
    else if (!has_argument)
        add_named_events(request);
    problem_describe(problem,
                     "no such event; -l 'perf.**' lists them, and each may be followed by .sample(N) or "
                     ".hz(N) with N above 0, by .process or .process(\"PROGRAM\"), or by .counter(\"NAME\")");
}

static void resolve_data(struct request *request, struct problem *problem)
{
    const struct node *place = point_argument(request->point, "data");
    const struct node *length = point_argument(request->point, "length");
    int64_t size = length ? length->number : 1;
    if ((length && length->kind != NODE_NUMBER) || (size != 1 && size != 2 && size != 4 && size != 8)) {
        problem_describe(problem, "a breakpoint's length is 1, 2, 4 or 8");
        return;
    }
    bool is_write = strcmp(vector_last(&request->point->components).name, "write") == 0;
    request->event =
        (struct perf_payload){.period = 1,
                              .breakpoint_symbol = place->kind == NODE_STRING ? place->text : "",
                              .breakpoint_type = is_write ? HW_BREAKPOINT_W : HW_BREAKPOINT_RW,
                              .breakpoint_address = (uint64_t)place->number,
                              .breakpoint_length = (uint64_t)size,
                              .of_target = strcmp(request->point->components.items[0].name, "process") == 0};
    if (request->event.of_target && place->kind != NODE_NUMBER) {
        problem_describe(problem, "process.data takes an address in the target");
        return;
    }
    add_event(request, point_text(request->probes->arena, request->point), PERF_TYPE_BREAKPOINT, 0);
}

/* An interrupt on each CPU, whose handler sees whatever was running there. */
static void resolve_profile(struct request *request, struct problem *problem)
{
    const struct node *rate = point_argument(request->point, "hz");
    if (rate && (rate->kind != NODE_NUMBER || rate->number < 1 || rate->number > HIGHEST_PROFILE_RATE)) {
        problem_describe(problem, "hz takes a number from 1 to %d", HIGHEST_PROFILE_RATE);
        return;
    }
    request->event.period = (uint64_t)(SECOND / (rate ? rate->number : DEFAULT_PROFILE_RATE));
    add_event(request, point_text(request->probes->arena, request->point), PERF_TYPE_SOFTWARE,
              PERF_COUNT_SW_CPU_CLOCK);
}

static void resolve(struct probes *probes, const struct point *point, const char *shape, binding_list *found,
                    struct problem *problem)
{
    struct request request = {.probes = probes,
                              .point = point,
                              .length = point->components.count,
                              .suffix = "",
                              .event.breakpoint_symbol = "",
                              .found = found};
    if (fnmatch("perf.*", shape, 0) == 0)
        resolve_perf(&request, problem);
    else if (fnmatch("timer.*", shape, 0) == 0)
        resolve_profile(&request, problem);
    else
        resolve_data(&request, problem);
}

static const char *const SHAPES[] = {"perf.*",
                                     "kernel.data(...).write",
                                     "kernel.data(...).rw",
                                     "kernel.data(...).length(...).write",
                                     "kernel.data(...).length(...).rw",
                                     "process.data(...).write",
                                     "process.data(...).rw",
                                     "process.data(...).length(...).write",
                                     "process.data(...).length(...).rw",
                                     "timer.profile",
                                     "timer.profile.tick",
                                     "timer.profile.freq.hz(...)",
                                     NULL};

const struct family perf_family = {SHAPES, resolve, NULL};
