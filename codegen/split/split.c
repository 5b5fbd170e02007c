#include "codegen/split/split.h"

#include "codegen/layout.h"
#include "lang/check/builtins.h"
#include "lang/check/stripes.h"
#include "probes/probes.h"

static enum probe_place place_of(const struct routine *handler)
{
    return probe_traits(site_of(handler)->attachment.kind)->place;
}

uint8_t *split_uses(const struct program *program, enum probe_place place)
{
    uint8_t *uses = arena_array(program->arena, uint8_t, program->globals.count);
    vector_each(handler, &program->handlers)
        for (size_t i = 0; place_of(*handler) == place && i < program->globals.count; i++)
            uses[i] |= (*handler)->effects.uses[i];
    return uses;
}

uint64_t split_symbols_needed(const struct routine *handler)
{
    unsigned flags = handler->effects.builtin_flags;
    uint64_t needs = (flags & BUILTIN_USER_STACK ? NEEDS_USER_STACKS : 0) |
                     (flags & BUILTIN_USER_SYMBOLS ? NEEDS_USER_SYMBOLS : 0) |
                     (flags & BUILTIN_USER_LINES ? NEEDS_USER_LINES : 0) |
                     (flags & BUILTIN_SCRIPT_FRAMES ? NEEDS_SCRIPT_FRAMES : 0);
    return needs |
           (flags & BUILTIN_SYMBOL_HERE ? probe_traits(site_of(handler)->attachment.kind)->needed_to_name_site
                                        : 0);
}

bool split_needs_user_maps(const struct program *program, enum probe_place place)
{
    vector_each(handler, &program->handlers)
        if (place_of(*handler) == place && split_symbols_needed(*handler) & NEEDS_USER_MAPS)
            return true;
    return false;
}

/* A search of handlers and of all that they call. */
struct search {
    bool (*test)(const struct node *node, const void *data);
    const void *data;
    bool *is_seen; /* per routine */
};

static bool reaches(const struct search *search, const struct routine *routine)
{
    if (search->is_seen[routine->number])
        return false;
    search->is_seen[routine->number] = true;
    bool found = node_any(routine->body, search->test, search->data);
    vector_each(callee, &routine->callees)
        found = found || reaches(search, *callee);
    return found;
}

static const struct routine *first_reaching(const struct program *program, enum probe_place place,
                                            bool (*test)(const struct node *, const void *), const void *data)
{
    struct search search = {test, data, arena_array(program->arena, bool, program->routines.count)};
    vector_each(handler, &program->handlers)
        if (place_of(*handler) == place && reaches(&search, *handler))
            return *handler;
    return NULL;
}

static bool is_builtin(const struct node *node, const void *builtin)
{
    return node->kind == NODE_BUILTIN && node->builtin == builtin;
}

static const char *handler_obstacle(const struct program *program)
{
    vector_each(item, &program->handlers) {
        const struct routine *handler = *item;
        unsigned flags = handler->effects.builtin_flags;
        const char *why = flags & BUILTIN_SHELL ? "runs commands, which a target could forge"
                          : site_of(handler)->attachment.kind == PROBE_VISIT ? "reads stacks from outside"
                          : place_of(handler) != RUNS_IN_PROGRAM             ? NULL
                          : flags & BUILTIN_KERNEL                           ? "needs the kernel itself"
                          : flags & BUILTIN_EMBEDDED                         ? "runs C"
                                                                             : NULL;
        if (why)
            return arena_printf(program->arena, "probe %s %s", handler->name, why);
    }
    for (enum probe_place place = RUNS_IN_PROGRAM; place <= RUNS_IN_KERNEL; place++) {
        const struct routine *handler = first_reaching(program, place, is_builtin, builtin_find("__exit"));
        if (handler)
            return arena_printf(program->arena, "probe %s calls exit(), which must stop all hits at once",
                                handler->name);
    }
    return split_needs_user_maps(program, RUNS_IN_PROGRAM) && split_needs_user_maps(program, RUNS_IN_KERNEL)
               ? "probes in the kernel take user stacks or symbols too"
               : NULL;
}

static bool names(const struct node *node, const struct variable *global)
{
    return node && node->kind == NODE_VARIABLE && node->variable == global;
}

static bool is_name_of(const struct node *node, const void *global)
{
    return names(node, global);
}

/* Whether it looks at more than one element. */
static bool ranges_over(const struct node *node, const void *array)
{
    if (node->kind == NODE_FOREACH)
        return node_any(node_child(node, FOREACH_SOURCE), is_name_of, array);
    return node->kind == NODE_IN && names(node_child(node, 0), array) && node_contains(node, NODE_WILDCARD);
}

/* Why the kernel cannot read, in the programs' region, a locked global that both sides use. Or NULL. */
static const char *obstacle_to_reading(const struct program *program, const struct variable *global,
                                       enum runtime_kind runtime, const struct limits *limits)
{
    unsigned in_kernel = split_uses(program, RUNS_IN_KERNEL)[global->number];
    unsigned in_programs = split_uses(program, RUNS_IN_PROGRAM)[global->number];
    if ((in_kernel | in_programs) == USE_ACCUMULATE)
        return "is added to on both sides, under a lock";
    if (in_kernel & USE_CHANGE)
        return "is changed in the kernel, and used in programs";
    if (!(in_programs & USE_CHANGE))
        return "is read on both sides while a timer or its like changes it";
    if (!array_is_per_thread(program, global))
        return "is changed in programs and read in the kernel, and tid() is not always its first key";
    if (!layout_has_stripes(program, global, limits))
        return "is read in the kernel, and has a limit on its size";
    /* That would move its elements about. */
    if (split_uses(program, RUNS_BESIDE)[global->number])
        return "is read in the kernel, and also used by a timer or its like";
    if (cell_type(&global->value) == TYPE_STAT)
        return "is read in the kernel, and holds aggregates";
    if (first_reaching(program, RUNS_IN_KERNEL, ranges_over, global))
        return "is read in the kernel, by foreach or with a *";
    return runtime == RUNTIME_BPF ? NULL : "is changed in programs, where a module cannot read it";
}

/* ---- What the controller's handlers could carry from one side to the other ---- */

enum origin {
    FROM_KERNEL = 1 << 0,
    FROM_PROGRAMS = 1 << 1,
};

/* Whether a child of the node changes the global, other than by `delete global` or `global = 0`. */
static bool stores_in(const struct node *node, const void *global)
{
    bool resets = node->kind == NODE_DELETE ||
                  (node->kind == NODE_ASSIGN && node->operation == OP_NONE &&
                   (node_child(node, 1)->kind == NODE_NUMBER || node_child(node, 1)->kind == NODE_STRING));
    vector_each(child, &node->children)
        if (!resets && names(*child, global) && (*child)->use & USE_CHANGE)
            return true;
    return false;
}

/* Returns whether any global got a new origin. */
static bool spread(const struct program *program, const struct routine *handler, uint8_t *origins)
{
    unsigned own = handler->effects.builtin_flags & BUILTIN_KERNEL ? FROM_KERNEL : 0;
    for (size_t i = 0; i < program->globals.count; i++)
        own |= handler->effects.uses[i] & USE_READ ? origins[i] : 0;
    bool grew = false;
    for (size_t i = 0; i < program->globals.count; i++) {
        if (!(handler->effects.uses[i] & USE_CHANGE) || !(own & ~origins[i]))
            continue;
        struct search search = {stores_in, program->globals.items[i],
                                arena_array(program->arena, bool, program->routines.count)};
        if (reaches(&search, handler)) {
            origins[i] |= (uint8_t)own;
            grew = true;
        }
    }
    return grew;
}

static const uint8_t *find_origins(const struct program *program, const uint8_t *in_programs,
                                   const uint8_t *in_kernel)
{
    uint8_t *origins = arena_array(program->arena, uint8_t, program->globals.count);
    for (size_t i = 0; i < program->globals.count; i++)
        origins[i] =
            (in_kernel[i] & USE_CHANGE ? FROM_KERNEL : 0) | (in_programs[i] & USE_CHANGE ? FROM_PROGRAMS : 0);
    for (bool grew = true; grew;) {
        grew = false;
        vector_each(handler, &program->handlers)
            if ((*handler)->binding->phase != PHASE_EVENT)
                grew |= spread(program, *handler, origins);
    }
    return origins;
}

const char *split_obstacle(const struct program *program, enum runtime_kind runtime,
                           const struct limits *limits)
{
    const uint8_t *in_programs = split_uses(program, RUNS_IN_PROGRAM);
    const uint8_t *in_kernel = split_uses(program, RUNS_IN_KERNEL);
    const uint8_t *origins = find_origins(program, in_programs, in_kernel);
    vector_each(item, &program->globals) {
        const struct variable *global = *item;
        size_t i = global->number;
        const char *why = NULL;
        if (global->storage == STORAGE_SHARDED)
            continue;
        if (global->storage == STORAGE_LOCKED && in_programs[i] && in_kernel[i])
            why = obstacle_to_reading(program, global, runtime, limits);
        if (!why && in_programs[i] && origins[i] & FROM_KERNEL)
            why = "could show a target what the kernel's probes gather";
        if (!why && in_kernel[i] && !(in_programs[i] & USE_CHANGE) && origins[i] & FROM_PROGRAMS)
            why = "could let a target steer the kernel's probes";
        if (why)
            return arena_printf(program->arena, "%s '%s' %s",
                                span_in_script(&global->span) ? "global" : "the library's global",
                                global->name, why);
    }
    if (limits->errors && limits->errors < INT64_MAX)
        return "-DMAXERRORS needs one count of all errors";
    return handler_obstacle(program);
}
