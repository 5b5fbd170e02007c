#include "codegen/codegen.h"

#include <stdlib.h>
#include <string.h>

#include "abi/tail_calls.h"
#include "abi/user_maps.h"
#include "codegen/code_cache.h"
#include "codegen/emitter.h"
#include "codegen/export/exchange.h"
#include "codegen/export/metrics.h"
#include "codegen/kernel/placement_offsets.h"
#include "codegen/kernel/point_table.h"
#include "codegen/split/carry.h"
#include "codegen/split/split.h"
#include "lang/check/builtins.h"
#include "lang/syntax/unparse.h"
#include "probes/typed/typed.h"

enum {
    DEFAULT_STRING_SIZE = 512,
    MODULE_NESTING = 64, /* a handler shares the kernel's stack of 16 KiB */
};

#define USER_MEMORY (256 * MEBIBYTE)
#define MOST_BPF_MEMORY (256 * MEBIBYTE) /* with the slack, the next size would pass the verifier's limit */

/* The points of one wildcard often end up with the same statements, and can then share their code. */
static size_t find_first_user(struct build *build, struct map *handlers, const struct routine *handler,
                              size_t number)
{
    const struct attachment *attachment = &site_of(handler)->attachment;
    if ((!site_of(handler)->from_wildcard && !site_of(handler)->is_one_of_many) || handler->has_own_functions)
        return number;
    struct buffer text = {0};
    if (handler->effects.builtin_flags & BUILTIN_POINT && !handler_has_row(handler))
        buffer_printf(&text, "%s %s ", handler->binding->text, handler->name);
    buffer_printf(&text, "%zu %d ", handler->origin, (int)attachment->kind);
    unparse_statement(&text, handler->body, 0);
    const char *key = buffer_finish(&text, build->arena);
    const size_t *first = map_get(handlers, key);
    if (!first)
        map_put(build->arena, handlers, key, arena_copy(build->arena, &number, sizeof number));
    return first ? *first : number;
}

static enum runtime_kind runtime_of(const struct bundle *bundle, const struct routine *handler)
{
    enum probe_kind kind = site_of(handler)->attachment.kind;
    if (!probe_kind_is_event(kind))
        return RUNTIME_CONTROLLER;
    return (enum runtime_kind)(probe_traits(kind)->place == RUNS_IN_PROGRAM ? bundle->program_runtime
                                                                            : bundle->runtime);
}

static void describe_probes(struct build *build)
{
    struct bundle *bundle = build->bundle;
    struct map handlers = {0};
    build->first_user = arena_array(build->arena, size_t, build->program->handlers.count);
    for (size_t i = 0; i < build->program->handlers.count; i++) {
        const struct routine *handler = build->program->handlers.items[i];
        unsigned flags = handler->effects.builtin_flags;
        build->first_user[i] = find_first_user(build, &handlers, handler, i);
        vector_push(build->arena, &bundle->probes,
                    (struct bundle_probe){
                        .attachment = site_attachment(build->arena, site_of(handler), flags),
                        .runtime = runtime_of(bundle, handler),
                        .point = handler->name,
                        .location = build_location(build, &handler->span),
                        .origin = handler->origin,
                        .optional = handler->is_optional,
                        .from_wildcard = site_of(handler)->from_wildcard,
                        .handler = arena_printf(build->arena, "script_probe_%zu", build->first_user[i]),
                    });
        bundle->needs |= split_symbols_needed(handler);
        bundle->needs |= flags & BUILTIN_KERNEL_SYMBOLS ? NEEDS_KERNEL_SYMBOLS : 0;
        bundle->needs |= flags & BUILTIN_TARGET_SET ? NEEDS_TARGET_SET : 0;
        bundle->needs |= flags & BUILTIN_TAIL_CALLS ? NEEDS_TAIL_CALLS : 0;
        bundle->needs |= flags & BUILTIN_THREAD_POINTER ? NEEDS_THREAD_POINTER : 0;
        bundle->needs |= flags & BUILTIN_SHELL ? NEEDS_SHELL : 0;
        bundle->needs |= flags & BUILTIN_CYCLES ? NEEDS_CYCLES : 0;
        bundle->needs |= flags & BUILTIN_ZONES ? NEEDS_ZONES : 0;
        if (runtime_of(bundle, handler) == RUNTIME_USER)
            bundle->needs |=
                (flags & BUILTIN_USER_MEMORY ? NEEDS_USER_MEMORY : 0) |
                (flags & (BUILTIN_USER_MEMORY | BUILTIN_THREAD_NAME) ||
                         vector_last(&bundle->probes).attachment.operands
                     ? NEEDS_PRIVACY
                     : 0) |
                (flags & BUILTIN_IDS ? NEEDS_IDS : 0) | NEEDS_POOL |
                (flags & BUILTIN_STEADY_CLOCK || bundle_is_split(bundle) ? NEEDS_STEADY_CLOCK : 0) |
                (flags & BUILTIN_THREAD_NAME ? NEEDS_THREAD_NAME : 0);
        else if (handler->binding->phase == PHASE_EVENT && flags & BUILTIN_USER_MEMORY)
            bundle->needs |= NEEDS_KERNEL_MAPPINGS;
        build->reads_tasks |= handler->binding->phase == PHASE_EVENT && flags & BUILTIN_TASK_LAYOUT;
    }
}

/* In a process, only the pages that are used cost anything. The kernel allocates them all, which takes time.
 */
static uint64_t default_memory(const struct build *build)
{
    if (build->bundle->runtime == RUNTIME_USER)
        return USER_MEMORY;
    uint64_t size = build->options->kernel->cpu_count * MEBIBYTE / 2 +
                    (build->bundle->needs & NEEDS_KERNEL_SYMBOLS ? 14 : 3) * MEBIBYTE;
    size += point_table_memory(build->program);
    if (build->bundle->needs & NEEDS_USER_MAPS)
        size += (build->bundle->needs & NEEDS_USER_LINES ? 80 : 24) * MEBIBYTE;
    /* In a split run, the programs' region has the same size, and a worker for each thread. */
    uint64_t for_arrays =
        build->builtin_flags & BUILTIN_CALLS || bundle_is_split(build->bundle) ? 16 * MEBIBYTE : 0;
    vector_each(global, &build->program->globals)
        for_arrays = (*global)->key_count ? 16 * MEBIBYTE : for_arrays;
    /* Their buckets make elements several times as large. */
    vector_each(metric, &build->program->metrics)
        if (metric->kind == METRIC_HISTOGRAM && metric->global->key_count)
            for_arrays = 48 * MEBIBYTE;
    return size + for_arrays < MOST_BPF_MEMORY ? size + for_arrays : MOST_BPF_MEMORY;
}

static uint64_t wanted_memory(const struct build *build)
{
    return build->options->limits.memory ? build->options->limits.memory : default_memory(build);
}

/* It grows to a quarter of the memory at most. */
static void place_call_table(struct build *build)
{
    enum {
        MOST_ROOT_BYTES = 128 << 10,
        MOST_BUCKETS = 1 << 15
    };
    struct bundle *bundle = build->bundle;
    struct call_table *table = &build->calls;
    table->long_count = build->program->entry_longs;
    table->head_size = bundle->needs & NEEDS_TAIL_CALLS ? PENDING_CALL_HEAD_BYTES : CALL_HEAD_BYTES;
    table->slot_size = table->head_size + table->long_count * sizeof(uint64_t) +
                       build->program->entry_strings * string_buffer_size(bundle->string_limit);
    uint64_t bucket_size = call_bucket_size(table);
    uint64_t affordable = wanted_memory(build) / 4 / bucket_size;
    table->most_buckets = affordable < MOST_BUCKETS ? affordable : MOST_BUCKETS;
    table->root_count = 1;
    while (2 * table->root_count * bucket_size <= MOST_ROOT_BYTES && 4 * table->root_count <= affordable)
        table->root_count *= 2;
    table->start = bundle->static_size;
    bundle->static_size += ROUND_UP((1 + table->root_count) * bucket_size, LOCK_BYTES);
    if (bundle->needs & NEEDS_TAIL_CALLS && bundle->program_runtime != RUNTIME_USER) {
        bundle->call_sites = bundle->static_size;
        bundle->static_size += ROUND_UP(sizeof(struct call_sites), LOCK_BYTES);
    }
}

static void place_loop_table(struct build *build)
{
    enum {
        SHARE_OF_MEMORY = 256
    };
    bool is_needed = false;
    vector_each(handler, &build->program->handlers)
        is_needed |= site_of(*handler)->marks_loops;
    if (!is_needed)
        return;
    struct loop_table *table = &build->loops;
    *table = (struct loop_table){.start = build->bundle->static_size, .row_count = 1};
    while (table->row_count * LOOP_ROW_BYTES < wanted_memory(build) / SHARE_OF_MEMORY)
        table->row_count *= 2;
    build->bundle->static_size += ROUND_UP(table->row_count * LOOP_ROW_BYTES, LOCK_BYTES);
}

static void place_user_maps(struct build *build)
{
    struct bundle *bundle = build->bundle;
    bundle->user_maps = bundle->static_size;
    bundle->static_size += ROUND_UP(sizeof(struct user_maps), LOCK_BYTES);
}

/* A script that takes stacks gets strings that can hold them. */
static uint64_t string_size(const struct build *build)
{
    enum {
        BYTES_PER_FRAME = 32
    };
    const struct limits *limits = &build->options->limits;
    uint64_t frames = limits->backtrace ? limits->backtrace : DEFAULT_BACKTRACE;
    uint64_t size = DEFAULT_STRING_SIZE;
    while (build->builtin_flags & BUILTIN_USER_STACK && size < frames * BYTES_PER_FRAME &&
           size < MAX_STRING_SIZE)
        size *= 2;
    return limits->string_size ? limits->string_size : size;
}

static uint64_t region_size(const struct build *build)
{
    uint64_t wanted = wanted_memory(build);
    uint64_t size = MIN_MEMORY;
    while (size < wanted || size < 2 * build->bundle->static_size)
        size *= 2;
    return size;
}

static bool find_task_offsets(struct build *build, struct problem *problem)
{
    const struct btf *btf = kernel_btf(build->options->kernel, problem);
    if (!btf)
        return false;
    int32_t number = btf__find_by_name_kind(btf, "upid", BTF_KIND_STRUCT);
    int64_t found[] = {typed_offset(btf, "task_struct", "real_parent"),
                       typed_offset(btf, "task_struct", "group_leader"),
                       typed_offset(btf, "task_struct", "thread_pid"),
                       typed_offset(btf, "pid", "level"),
                       typed_offset(btf, "pid", "numbers"),
                       number > 0 ? btf__resolve_size(btf, (uint32_t)number) : -1,
                       typed_offset(btf, "task_struct", "cred"),
                       typed_offset(btf, "cred", "euid"),
                       typed_offset(btf, "cred", "egid")};
    _Static_assert(sizeof found == sizeof build->task_offsets, "one for each field, in order");
    for (size_t i = 0; i < COUNT_OF(found); i++)
        if (found[i] < 0)
            return problem_set(problem,
                               "tscript does not know this kernel's task structures; try --runtime=kmod");
    memcpy(&build->task_offsets, found, sizeof found);
    return true;
}

static bool describe_kernel(struct build *build, struct problem *problem)
{
    struct bundle *bundle = build->bundle;
    const struct kernel *kernel = build->options->kernel;
    bool is_bpf = bundle->runtime == RUNTIME_BPF;
    if (is_bpf && bundle->region_size > MOST_BPF_MEMORY)
        return problem_set(problem,
                           "the bpf runtime allows at most --memory=256M; --runtime=kmod allows more");
    if (!is_bpf && build->options->limits.nesting > MODULE_NESTING)
        return problem_set(problem,
                           "the kmod runtime allows at most -DMAXNESTING=%d; --runtime=bpf allows more",
                           MODULE_NESTING);
    if (is_bpf && build->reads_tasks && !find_task_offsets(build, problem))
        return false;
    /* A module needs these only for cgroups, and says at run time if it lacks them. */
    const struct btf *btf =
        build->reads_tasks ? kernel_btf(build->options->kernel, &(struct problem){0}) : NULL;
    if (btf)
        build->placement_offsets = placement_offsets_find(btf);
    /* BPF that uses none of the kernel's types runs on any kernel. */
    bundle->kernel.release = kernel->btf || !is_bpf ? kernel->release : "";
    bundle->kernel.checksum = kernel->btf ? kernel_checksum(kernel->btf) : 0;
    bundle->kernel.module_name = is_bpf ? "" : arena_printf(build->arena, "tscript_%08x", arc4random());
    return true;
}

struct modules {
    struct module
        items[3]; /* the controller's, the event handlers', and the watcher's or a split run's agent's */
    size_t count;
};

static bool add_module(struct build *build, struct modules *modules, const struct target *target,
                       struct problem *problem)
{
    struct module *module = &modules->items[modules->count++];
    if (!module_open(module, build, target, problem))
        return false;
    emit_routines(module);
    if (target == &control_target && bundle_is_split(build->bundle))
        emit_carriers(module);
    if (target == &control_target && build->options->merges)
        emit_exchange(module);
    if (target == &control_target && build->program->metrics.count)
        emit_scrape(module);
    return !build->program->diagnostics->error_count;
}

static bool emit_modules(struct build *build, struct modules *modules, struct problem *problem)
{
    const struct bundle *bundle = build->bundle;
    if (!add_module(build, modules, &control_target, problem))
        return false;
    if (build->options->stays_here)
        return true;
    if (bundle->runtime == RUNTIME_USER)
        return !bundle_has_events(bundle) || add_module(build, modules, &user_target, problem);
    return describe_kernel(build, problem) &&
           add_module(build, modules, bundle->runtime == RUNTIME_BPF ? &bpf_target : &kmod_target, problem) &&
           (!bundle_follows_processes(bundle) ||
            add_module(build, modules, bundle_is_split(bundle) ? &user_target : &watcher_target, problem));
}

static bool finish_modules(struct build *build, struct modules *modules, struct problem *problem)
{
    struct buffer key = {0};
    bool ok = true;
    code_cache_key(build, modules->items, modules->count, &key);
    if (!code_cache_read(build, &key)) {
        for (size_t i = 0; i < modules->count && ok; i++)
            ok = modules->items[i].target->finish(&modules->items[i], problem);
        if (ok)
            code_cache_write(build, &key);
    }
    buffer_free(&key);
    return ok;
}

static bool compile_modules(struct build *build, struct problem *problem)
{
    struct modules modules = {0};
    bool ok = emit_modules(build, &modules, problem) && finish_modules(build, &modules, problem);
    for (size_t i = 0; i < modules.count; i++)
        module_close(&modules.items[i]);
    return ok;
}

bool codegen_build(struct program *program, const struct codegen_options *options, struct bundle *bundle)
{
    struct build build = {.program = program,
                          .arena = program->arena,
                          .options = options,
                          .arch = options->stays_here ? arch_native() : options->kernel->arch,
                          .bundle = bundle};
    vector_each(handler, &program->handlers)
        build.builtin_flags |= (*handler)->effects.builtin_flags;
    *bundle = (struct bundle){
        .machine = build.arch->name,
        .runtime = options->runtime,
        .program_runtime = options->splits ? RUNTIME_USER : options->runtime,
        .maps_runtime = options->splits && split_needs_user_maps(program, RUNS_IN_PROGRAM) ? RUNTIME_USER
                                                                                           : options->runtime,
        .string_limit = string_size(&build) - 1,
        .skip_limit = options->limits.skipped};
    build.layout = layout_state(program, &options->limits, bundle);
    bundle->ring_growth = options->limits.ring_growth;
    bundle->needs |= build.builtin_flags & BUILTIN_SITE ? 0 : NEEDS_NO_SITE;
    describe_probes(&build);
    describe_metrics(&build);
    if (build.builtin_flags & BUILTIN_CALLS)
        place_call_table(&build);
    place_loop_table(&build);
    if (bundle->needs & NEEDS_USER_MAPS)
        place_user_maps(&build);
    bundle->region_size = region_size(&build);
    struct problem problem;
    if (!compile_modules(&build, &problem) && !program->diagnostics->error_count)
        diagnose_error(program->diagnostics, (struct span){0}, TAG_CODEGEN, "%s", problem.text);
    return !program->diagnostics->error_count;
}
