/* Who does what to which global, and from that, how each global is stored. */
#include "lang/check/passes.h"

#include "lang/check/builtins.h"
#include "lang/check/program.h"

static struct effects no_effects(struct program *program)
{
    return (struct effects){.uses = arena_array(program->arena, uint8_t, program->globals.count)};
}

/* Returns whether `into` grew. */
static bool absorb(const struct program *program, struct effects *into, const struct effects *from)
{
    bool grew = (from->builtin_flags & ~into->builtin_flags) || from->can_fail > into->can_fail ||
                from->prints > into->prints || from->counts_actions > into->counts_actions ||
                from->has_foreach > into->has_foreach;
    into->builtin_flags |= from->builtin_flags;
    into->can_fail |= from->can_fail;
    into->prints |= from->prints;
    into->counts_actions |= from->counts_actions;
    into->has_foreach |= from->has_foreach;
    for (size_t i = 0; i < program->globals.count; i++) {
        grew |= (from->uses[i] & ~into->uses[i]) != 0;
        into->uses[i] |= from->uses[i];
    }
    return grew;
}

static bool can_fail(const struct node *node)
{
    switch (node->kind) {
    case NODE_BUILTIN:
        return node->builtin->flags & BUILTIN_FAILS;
    case NODE_ASSIGN:
    case NODE_POSTFIX:
    case NODE_BINARY:
        return node->operation == OP_DIVIDE || node->operation == OP_REMAINDER ||
               (node->kind != NODE_BINARY &&
                (node_child(node, 0)->kind == NODE_INDEX || node_child(node, 0)->variable->has_percentiles));
    default:
        return node->kind == NODE_EXTRACT || node->kind == NODE_PERCENTILE || node->kind == NODE_HISTOGRAM ||
               node->kind == NODE_LOOP || node->kind == NODE_FOREACH || node->kind == NODE_EMBEDDED;
    }
}

/* The node's own effects. Its calls go to `callees`. */
static void gather(struct program *program, const struct node *node, struct effects *effects,
                   routine_list *callees)
{
    if (!node)
        return;
    if (node->kind == NODE_VARIABLE && node->variable->global)
        effects->uses[node->variable->number] |= (uint8_t)node->use;
    if (node->kind == NODE_CALL)
        vector_push(program->arena, callees, node->function);
    if (node->kind == NODE_BUILTIN)
        effects->builtin_flags |= node->builtin->flags;
    if (node->kind == NODE_EMBEDDED) {
        effects->builtin_flags |= embedded_flags(node);
        effects->prints |= embedded_may_print(program, node);
    }
    effects->can_fail |= can_fail(node);
    effects->prints |= (node->kind == NODE_PRINT && node->print->destination == TO_OUTPUT) ||
                       effects->builtin_flags & (BUILTIN_WARNS | BUILTIN_SHELL);
    effects->counts_actions |= node->kind == NODE_LOOP || node->kind == NODE_FOREACH;
    effects->has_foreach |= node->kind == NODE_FOREACH;
    vector_each(child, &node->children)
        gather(program, *child, effects, callees);
}

enum visit {
    UNSEEN,
    OPEN,
    DONE,
};

/* Marks a function in every cycle of calls, which is enough to bound the nesting. Appends the routines to
 * `order` with callees first. */
static void visit(struct program *program, struct routine *routine, uint8_t *visits, routine_list *order,
                  int depth)
{
    enum {
        MAX_CALL_CHAIN = 200
    };
    if (visits[routine->number] == OPEN)
        routine->is_recursive = routine->effects.can_fail = routine->effects.counts_actions = true;
    if (visits[routine->number] != UNSEEN)
        return;
    if (depth > MAX_CALL_CHAIN) {
        diagnose_error(program->diagnostics, routine->span, TAG_TOO_DEEP,
                       "calls are nested more than %d deep", MAX_CALL_CHAIN);
        return;
    }
    visits[routine->number] = OPEN;
    vector_each(callee, &routine->callees)
        visit(program, *callee, visits, order, depth + 1);
    visits[routine->number] = DONE;
    vector_push(program->arena, order, routine);
}

static void find_effects(struct program *program)
{
    vector_each(item, &program->routines) {
        struct routine *routine = *item;
        routine->effects = no_effects(program);
        gather(program, routine->body, &routine->effects, &routine->callees);
        if (routine->fallback)
            vector_push(program->arena, &routine->callees, routine->fallback);
        else if (routine->function && node_contains(routine->body, NODE_NEXT))
            routine->effects.can_fail = true;
    }
    uint8_t *visits = arena_array(program->arena, uint8_t, program->routines.count);
    routine_list order = {0};
    vector_each(handler, &program->handlers)
        visit(program, *handler, visits, &order, 0);
    for (bool grew = true; grew;) {
        grew = false;
        vector_each(routine, &order)
            vector_each(callee, &(*routine)->callees)
                grew |= absorb(program, &(*routine)->effects, &(*callee)->effects);
    }
}

/* Within a loop over `array`, the place that changes it, or NULL. */
static const struct node *find_change(const struct node *node, const struct variable *array)
{
    if (!node)
        return NULL;
    if ((node->kind == NODE_VARIABLE && node->variable == array && node->use & USE_CHANGE) ||
        (node->kind == NODE_CALL && node->function->effects.uses[array->number] & USE_CHANGE))
        return node;
    const struct node *change = NULL;
    for (size_t i = 0; i < node->children.count && !change; i++)
        change = find_change(node_child(node, i), array);
    return change;
}

static void check_loops(struct program *program, const struct node *node)
{
    if (!node)
        return;
    vector_each(child, &node->children)
        check_loops(program, *child);
    if (node->kind != NODE_FOREACH)
        return;
    const struct node *source = node_child(node, FOREACH_SOURCE);
    const struct variable *array =
        node_base_variable(source->kind == NODE_INDEX ? source : node_child(source, 0))->variable;
    const struct node *change = find_change(node_child(node, FOREACH_BODY), array);
    if (!change)
        return;
    struct diagnostic *error = diagnose_error(program->diagnostics, change->span, TAG_MODIFY_IN_LOOP,
                                              "this changes '%s' while a foreach walks it", array->name);
    diagnostic_add_note(program->diagnostics, error, source->span, "the loop is here");
    error->hint = "collect the keys in another array, and make the change after the loop";
}

static enum storage storage_for(const struct variable *global, unsigned by_events, unsigned by_timers)
{
    /* A sum of floats depends on its order. */
    if (by_events == USE_ACCUMULATE && !global->global->wraps && cell_type(&global->value) != TYPE_FLOAT)
        return STORAGE_SHARDED;
    return by_events && (by_events | by_timers) & USE_CHANGE ? STORAGE_LOCKED : STORAGE_PLAIN;
}

/* A timer sees shards as they were a moment before it took its locks. If it shares a locked global with an
 * event handler, it could thus see half of one hit. Locking the sharded globals that they share prevents
 * that. */
static bool lock_if_torn(struct program *program, const struct routine *event, const struct routine *timer)
{
    bool share_lock = false;
    for (size_t i = 0; i < program->globals.count; i++)
        share_lock |= program->globals.items[i]->storage == STORAGE_LOCKED && event->effects.uses[i] &&
                      timer->effects.uses[i];
    bool changed = false;
    for (size_t i = 0; i < program->globals.count && share_lock; i++) {
        struct variable *global = program->globals.items[i];
        if (global->storage == STORAGE_SHARDED && event->effects.uses[i] && timer->effects.uses[i]) {
            global->storage = STORAGE_LOCKED;
            changed = true;
        }
    }
    return changed;
}

static void choose_storage(struct program *program)
{
    struct effects by_phase[] = {no_effects(program), no_effects(program), no_effects(program)};
    routine_list timers = {0};
    vector_each(handler, &program->handlers) {
        absorb(program, &by_phase[(*handler)->binding->phase], &(*handler)->effects);
        if ((*handler)->binding->phase == PHASE_BESIDE)
            vector_push(program->arena, &timers, *handler);
    }
    for (size_t i = 0; i < program->globals.count; i++)
        program->globals.items[i]->storage = storage_for(
            program->globals.items[i], by_phase[PHASE_EVENT].uses[i], by_phase[PHASE_BESIDE].uses[i]);
    for (bool changed = true; changed;) {
        changed = false;
        vector_each(timer, &timers)
            vector_each(handler, &program->handlers)
                if ((*handler)->binding->phase == PHASE_EVENT)
                    changed |= lock_if_torn(program, *handler, *timer);
    }
}

static bool is_public(const struct node *node, const void *data)
{
    const struct program *program = data;
    if (node->kind == NODE_VARIABLE)
        return node->variable->global && (node->variable->storage != STORAGE_PLAIN || node->use & USE_CHANGE);
    if (node->kind == NODE_BUILTIN)
        return node->builtin->flags & BUILTIN_EFFECT;
    if (node->kind == NODE_EMBEDDED)
        return embedded_flags(node) & BUILTIN_EFFECT || embedded_may_print(program, node);
    if (node->kind != NODE_CALL)
        return node->kind == NODE_PRINT && node->print->destination == TO_OUTPUT;
    const struct effects *effects = &node->function->effects;
    vector_each(global, &program->globals) {
        unsigned use = effects->uses[(*global)->number];
        if (use && ((*global)->storage != STORAGE_PLAIN || use & USE_CHANGE))
            return true;
    }
    return effects->prints || effects->builtin_flags & BUILTIN_EFFECT;
}

bool node_is_private(const struct program *program, const struct node *node)
{
    return !node_any(node, is_public, program);
}

void analyse_access(struct program *program)
{
    find_effects(program);
    vector_each(routine, &program->routines) {
        blame_routine(program, *routine);
        check_loops(program, (*routine)->body);
    }
    choose_storage(program);
}
