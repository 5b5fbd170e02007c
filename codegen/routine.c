/* Whole functions: the script's own, its handlers, and the two that the controller needs to manage globals.
 *
 * A script's function takes the context, its frame, a buffer for a string result, and then its arguments. */
#include "codegen/emitter.h"

#include <string.h>

#include "codegen/kernel/point_table.h"
#include "lang/check/builtins.h"

enum {
    FIRST_ARGUMENT = 3,
    /* Generous guesses at what the machine stack must hold: the core's calls, and a routine's own, to which
     * each instruction may add a spill. */
    CORE_STACK_BYTES = 16384,
    STACK_BYTES_PER_ROUTINE = 512,
};

static bool returns_string(const struct routine *function)
{
    return type_holding(cell_type(&function->result)) == HELD_IN_BUFFER;
}

static LLVMValueRef declare_function(struct module *module, const struct routine *function)
{
    LLVMValueRef *declared = &module->functions[function->number];
    if (*declared)
        return *declared;
    struct arena *arena = module->build->arena;
    size_t count = FIRST_ARGUMENT + function->function->parameters.count;
    LLVMTypeRef *types = arena_array(arena, LLVMTypeRef, count);
    for (size_t i = 0; i < count; i++)
        types[i] = i < FIRST_ARGUMENT ||
                           type_holding(cell_type(&function->locals.items[i - FIRST_ARGUMENT]->value)) ==
                               HELD_IN_BUFFER
                       ? module->pointer
                       : module->word;
    vector_push(arena, &module->pending, (struct routine *)function);
    return *declared = module_add_function(module, arena_printf(arena, "function.%s", function->name),
                                           LLVMFunctionType(module->word, types, (unsigned)count, false),
                                           LLVMInternalLinkage);
}

LLVMValueRef emit_function_call(struct emitter *emitter, const struct routine *function,
                                const struct span *span, LLVMValueRef *own, LLVMValueRef buffer)
{
    size_t count = FIRST_ARGUMENT + function->function->parameters.count;
    LLVMValueRef *arguments = arena_array(emitter->build->arena, LLVMValueRef, count);
    if (!buffer)
        buffer = returns_string(function) ? emit_buffer(emitter) : LLVMConstNull(emitter->module->pointer);
    arguments[0] = emitter->context;
    arguments[1] = emit_scratch(emitter, 0);
    arguments[2] = buffer;
    for (size_t i = FIRST_ARGUMENT; i < count; i++)
        arguments[i] = own[i - FIRST_ARGUMENT];
    /* A function of the script's own may know a better place to blame, which must not be overwritten. */
    bool blames_first = function->effects.can_fail && span_in_script(&function->span);
    if (blames_first)
        emit_locate(emitter, span);
    LLVMValueRef result = emit_call(emitter, declare_function(emitter->module, function), arguments, count);
    return function->effects.can_fail ? emit_checked(emitter, blames_first ? NULL : span, result) : result;
}

static void emit_locals(struct emitter *emitter, const struct routine *routine)
{
    size_t parameters = routine->function ? routine->function->parameters.count : 0;
    emitter->routine = routine;
    emitter->locals = arena_array(emitter->build->arena, LLVMValueRef, routine->locals.count);
    for (size_t i = 0; i < routine->locals.count; i++) {
        const struct variable *local = routine->locals.items[i];
        LLVMValueRef argument =
            i < parameters ? LLVMGetParam(emitter->function, (unsigned)(FIRST_ARGUMENT + i)) : NULL;
        if (type_holding(cell_type(&local->value)) != HELD_IN_BUFFER) {
            emitter->locals[i] = emit_slot(emitter);
            emit_set(emitter, local, argument ? argument : emit_number(emitter, 0));
        } else if (argument && !(local->uses & USE_CHANGE)) {
            emitter->locals[i] = argument;
        } else if (argument) {
            emitter->locals[i] = emit_buffer(emitter);
            emit_set(emitter, local, argument);
        } else {
            emitter->locals[i] = emit_buffer(emitter);
            emit_clear_string(emitter, emitter->locals[i]);
        }
    }
}

/* The memory that routines need. No routine is active twice, unless a recursive one is in between. */
struct demand {
    uint64_t largest_handler, functions, recursive;
};

struct demands {
    struct demand scratch, stack;
};

static void add_demand(struct demand *demand, const struct routine *routine, uint64_t size)
{
    if (!routine->function) {
        demand->largest_handler = size > demand->largest_handler ? size : demand->largest_handler;
        return;
    }
    demand->functions += size;
    if (routine->effects.counts_actions)
        demand->recursive += size;
}

static void note_demands(struct demands *demands, const struct emitter *emitter)
{
    size_t size = module_function_size(emitter->function);
    if (size > emitter->module->longest_size) {
        emitter->module->longest = emitter->routine;
        emitter->module->longest_size = size;
    }
    add_demand(&demands->scratch, emitter->routine, emitter->frame_size);
    add_demand(&demands->stack, emitter->routine, STACK_BYTES_PER_ROUTINE + size * sizeof(uint64_t));
}

/* `next` in a function passes the call on to the next overload. */
static void emit_fallback(struct emitter *emitter, const struct routine *function)
{
    if (!function->fallback) {
        CALL(emitter, "error_no_overload", emitter->context);
        return;
    }
    LLVMValueRef *arguments =
        arena_array(emitter->build->arena, LLVMValueRef, LLVMCountParams(emitter->function));
    LLVMGetParams(emitter->function, arguments);
    LLVMValueRef value =
        emit_function_call(emitter, function->fallback, NULL, arguments + FIRST_ARGUMENT, arguments[2]);
    if (!returns_string(function))
        LLVMBuildStore(emitter->builder, value, emitter->result);
}

static bool only_returns(const struct node *body)
{
    return body->kind == NODE_BLOCK && body->children.count == 1 &&
           node_child(body, 0)->kind == NODE_RETURN && node_child(node_child(body, 0), 0);
}

static void emit_function(struct module *module, const struct routine *function, struct demands *demands)
{
    struct emitter state;
    struct emitter *emitter = &state;
    LLVMValueRef declared = module->functions[function->number];
    emitter_start(emitter, module, declared, LLVMGetParam(declared, 1));
    LLVMBasicBlockRef leave = emitter->on_error = emitter->on_return = emit_new_block(emitter, "leave");
    LLVMValueRef word_result = emit_slot(emitter);
    LLVMBuildStore(emitter->builder, emit_number(emitter, 0), word_result);
    emitter->result = returns_string(function) ? LLVMGetParam(declared, 2) : word_result;
    if (returns_string(function) && !only_returns(function->body))
        emit_clear_string(emitter, emitter->result);
    LLVMValueRef walks =
        node_contains(function->body, NODE_FOREACH) ? emit_load(emitter, HIT_FIELD(emitter, walks)) : NULL;
    if (function->is_recursive)
        emit_checked(emitter, NULL, CALL(emitter, "hit_nest", emitter->context));

    emit_locals(emitter, function);
    if (node_contains(function->body, NODE_NEXT))
        emitter->on_next = emit_new_block(emitter, "fallback");
    emit_statement(emitter, function->body);
    if (emitter->on_next) {
        LLVMBuildBr(emitter->builder, leave);
        emit_enter(emitter, emitter->on_next);
        emit_fallback(emitter, function);
    }

    emit_enter(emitter, leave);
    if (walks)
        LLVMBuildStore(emitter->builder, walks, HIT_FIELD(emitter, walks));
    if (function->is_recursive)
        CALL(emitter, "hit_unnest", emitter->context);
    LLVMBuildRet(emitter->builder, emit_load(emitter, word_result));
    note_demands(demands, emitter);
}

LLVMValueRef emit_entry(struct module *module, const char *name, unsigned word_count)
{
    LLVMTypeRef types[] = {module->pointer, module->word, module->word};
    LLVMTypeRef type = LLVMFunctionType(LLVMVoidTypeInContext(module->llvm), types, 1 + word_count, false);
    return module_add_function(module, name, type, LLVMExternalLinkage);
}

static void emit_stripe_move(struct emitter *emitter, const char *name, const struct variable *array,
                             size_t probe)
{
    CALL_ON(emitter, array, name, emitter->context, emit_home(emitter, array), emit_shape(emitter, array),
            emit_number(emitter, (int64_t)probe));
}

/* Returns the block that undoes it, and then goes to `after`. */
static LLVMBasicBlockRef emit_lock(struct emitter *emitter, const struct variable *global, size_t probe,
                                   LLVMBasicBlockRef after)
{
    const struct global_layout *layout = &emitter->build->layout.globals[global->number];
    LLVMValueRef lock = emit_number(emitter, (int64_t)layout->lock);
    if (emit_reads_programs(emitter, global)) {
        emit_require(emitter, CALL(emitter, "programs_enter_stripe", emitter->context, lock), after);
        return after;
    }
    bool tells_kernel = layout->is_read_in_kernel && module_runs_events(emitter->module);
    bool locks = emitter->routine->binding->phase != PHASE_ALONE;
    bool gathers = layout->is_striped && !module_runs_events(emitter->module);
    const char *locker = gathers ? "stripes_lock" : "stripe_lock";
    if (locks)
        emit_require(
            emitter,
            CALL_ON(emitter, global, layout->is_striped ? locker : "hit_lock", emitter->context, lock),
            after);
    if (tells_kernel)
        CALL(emitter, "stripe_note_holder", emitter->context, lock, emit_number(emitter, true));
    if (gathers)
        emit_stripe_move(emitter, "stripes_gather", global, probe);

    LLVMBasicBlockRef current = LLVMGetInsertBlock(emitter->builder);
    LLVMBasicBlockRef release = emit_new_block(emitter, "unlock");
    LLVMPositionBuilderAtEnd(emitter->builder, release);
    if (tells_kernel)
        CALL(emitter, "stripe_note_holder", emitter->context, lock, emit_number(emitter, false));
    if (gathers && locks)
        emit_stripe_move(emitter, "stripes_scatter", global, probe);
    if (layout->is_striped && !gathers)
        CALL(emitter, "stripe_unlock", emitter->context, lock);
    else if (locks)
        CALL_ON(emitter, global, gathers ? "stripes_unlock" : "hit_unlock", lock);
    LLVMBuildBr(emitter->builder, after);
    LLVMPositionBuilderAtEnd(emitter->builder, current);
    return release;
}

/* Takes the handler's locks in order. Returns the block that releases them all and then goes to `after`. */
static LLVMBasicBlockRef emit_locks(struct emitter *emitter, size_t probe, LLVMBasicBlockRef after)
{
    vector_each(global, &emitter->build->program->globals)
        if ((*global)->storage == STORAGE_LOCKED && emitter->routine->effects.uses[(*global)->number])
            after = emit_lock(emitter, *global, probe, after);
    return after;
}

/* Most handlers start by deciding whether the hit concerns them, which needs no lock. This emits that part,
 * and returns the rest. */
static node_list emit_guard(struct emitter *emitter, node_list statements)
{
    const struct program *program = emitter->build->program;
    while (statements.count) {
        const struct node *first = statements.items[0];
        if (node_is_private(program, first)) {
            emit_statement(emitter, first);
            statements = (node_list){statements.items + 1, statements.count - 1, 0};
        } else if (statements.count == 1 && first->kind == NODE_BLOCK) {
            statements = first->children;
        } else if (statements.count == 1 && first->kind == NODE_IF && !node_child(first, 2) &&
                   node_is_private(program, node_child(first, 0))) {
            emit_require(emitter, emit_root(emitter, node_child(first, 0)), emitter->on_next);
            statements = (node_list){first->children.items + 1, 1, 0};
        } else {
            break;
        }
    }
    return statements;
}

LLVMValueRef emit_probe_number(struct emitter *emitter, size_t number)
{
    return handler_has_row(emitter->build->program->handlers.items[number])
               ? emit_load(emitter, HIT_FIELD(emitter, handler))
               : emit_number(emitter, (int64_t)number);
}

/* Makes new blocks for `next` and for errors, both of which go on to `after`. */
static void emit_exits(struct emitter *emitter, size_t number, LLVMBasicBlockRef after)
{
    LLVMBasicBlockRef current = LLVMGetInsertBlock(emitter->builder);
    emitter->on_error = emit_new_block(emitter, "failed");
    emitter->on_next = emit_new_block(emitter, "done");
    LLVMPositionBuilderAtEnd(emitter->builder, emitter->on_error);
    CALL(emitter, "error_report", emitter->context, emit_probe_number(emitter, number));
    emit_enter(emitter, emitter->on_next);
    if (module_runs_events(emitter->module) && emitter->routine->effects.prints)
        CALL(emitter, "hit_publish", emitter->context);
    LLVMBuildBr(emitter->builder, after);
    LLVMPositionBuilderAtEnd(emitter->builder, current);
}

static bool functions_use_shards(const struct program *program)
{
    vector_each(routine, &program->routines)
        vector_each(global, &program->globals)
            if ((*routine)->function && (*global)->storage == STORAGE_SHARDED &&
                (*routine)->effects.uses[(*global)->number])
                return true;
    return false;
}

static void emit_hit_state(struct emitter *emitter, const struct routine *handler, size_t number)
{
    if (handler->effects.builtin_flags & BUILTIN_TAIL_CALLS)
        LLVMBuildStore(emitter->builder, emit_number(emitter, (int64_t)number), HIT_FIELD(emitter, handler));
    if (emitter->shard && emitter->module->functions_use_shards)
        LLVMBuildStore(emitter->builder, emitter->shard, HIT_FIELD(emitter, shard));
    if (handler->effects.counts_actions)
        LLVMBuildStore(emitter->builder,
                       emit_number(emitter, (int64_t)emitter->module->settings.action_limit),
                       HIT_FIELD(emitter, actions));
    if (handler->effects.has_foreach)
        LLVMBuildStore(emitter->builder, emit_number(emitter, 0), HIT_FIELD(emitter, walks));
    if (handler_has_row(handler)) {
        point_table_add(emitter->module);
        CALL(emitter, "hit_name_point", emitter->context);
    } else if (handler->effects.builtin_flags & BUILTIN_POINT) {
        LLVMBuildStore(emitter->builder, emit_literal(emitter, handler->binding->text),
                       HIT_FIELD(emitter, point));
        LLVMBuildStore(emitter->builder, emit_literal(emitter, handler->name), HIT_FIELD(emitter, name));
    }
}

static bool is_on_system_calls(const struct attachment *attachment)
{
    return attachment->kind == PROBE_TRACEPOINT && (strcmp(attachment->tracepoint, "sys_enter") == 0 ||
                                                    strcmp(attachment->tracepoint, "sys_exit") == 0);
}

static void emit_handler(struct module *module, size_t number, struct demands *demands)
{
    const struct routine *handler = module->build->program->handlers.items[number];
    struct emitter state;
    struct emitter *emitter = &state;
    emitter_start(emitter, module, emit_entry(module, module->build->bundle->probes.items[number].handler, 0),
                  NULL);
    LLVMBasicBlockRef leave = emit_new_block(emitter, "leave");
    LLVMBasicBlockRef end = emit_new_block(emitter, "end");
    bool is_agent = module->target == &user_target;
    /* In the kernel, one hit may end several calls. */
    LLVMBasicBlockRef again = !is_agent && handler->effects.builtin_flags & BUILTIN_TAIL_CALLS
                                  ? emit_new_block(emitter, "again")
                                  : NULL;
    if (again)
        emit_enter(emitter, again);
    if (is_on_system_calls(&module->build->bundle->probes.items[number].attachment))
        emit_require(emitter, CALL(emitter, "hit_is_seen", emitter->context), end);
    if (module_runs_events(module)) {
        emitter->shard = CALL(emitter, is_agent ? "agent_enter" : "hit_enter", emitter->context);
        emit_require(emitter, emitter->shard, end);
    }
    emit_hit_state(emitter, handler, number);
    emit_locals(emitter, handler);

    emit_exits(emitter, number, leave);
    node_list rest = emit_guard(emitter, handler->body->children);
    LLVMBasicBlockRef unlock = emit_locks(emitter, number, leave);
    if (unlock != leave)
        emit_exits(emitter, number, unlock);
    vector_each(statement, &rest)
        emit_statement(emitter, *statement);
    LLVMBuildBr(emitter->builder, emitter->on_next);

    emit_enter(emitter, leave);
    if (module_runs_events(module))
        CALL(emitter, is_agent ? "agent_leave" : "hit_leave", emitter->context);
    if (again) {
        emit_require(emitter, CALL(emitter, "tail_calls_next", emitter->context), end);
        LLVMBuildBr(emitter->builder, again);
    }
    emit_enter(emitter, end);
    LLVMBuildRetVoid(emitter->builder);
    note_demands(demands, emitter);
}

static void emit_initialiser(struct module *module)
{
    struct emitter emitter;
    emitter_start(&emitter, module, emit_entry(module, "script_initialise", 0), NULL);
    vector_each(global, &module->build->program->globals) {
        const struct node *initial = (*global)->global->initial;
        if (initial)
            emit_set(&emitter, *global,
                     initial->kind == NODE_STRING ? emit_literal(&emitter, initial->text)
                                                  : emit_number(&emitter, initial->number));
    }
    LLVMBuildRetVoid(emitter.builder);
}

size_t first_event_using(const struct program *program, const struct variable *global)
{
    size_t number = 0;
    while (program->handlers.items[number]->binding->phase != PHASE_EVENT ||
           !program->handlers.items[number]->effects.uses[global->number])
        number++;
    return number;
}

static void emit_merger(struct module *module)
{
    struct build *build = module->build;
    struct emitter state;
    struct emitter *emitter = &state;
    LLVMValueRef function = emit_entry(module, "script_merge", 2);
    emitter_start(emitter, module, function, NULL);
    LLVMValueRef shard = CALL(emitter, "shard_offset", LLVMGetParam(function, 1), LLVMGetParam(function, 2));
    vector_each(item, &build->program->globals) {
        const struct variable *global = *item;
        if (global->storage != STORAGE_SHARDED)
            continue;
        LLVMValueRef part = LLVMBuildAdd(
            emitter->builder, shard,
            emit_number(emitter, (int64_t)build->layout.globals[global->number].shard_offset), "");

        emit_location(emitter, &global->span);
        CALL(emitter, global->key_count ? "table_merge" : "single_merge", emitter->context,
             emit_home(emitter, global), part, emit_shape(emitter, global),
             emit_number(emitter, (int64_t)first_event_using(build->program, global)));
    }
    LLVMBuildRetVoid(emitter->builder);
}

/* Handlers that run alone leave the stripes gathered. This comes between the last of those and the first hit.
 */
static void emit_scatterer(struct module *module)
{
    struct emitter emitter;
    emitter_start(&emitter, module, emit_entry(module, "script_scatter", 0), NULL);
    vector_each(global, &module->build->program->globals) {
        emit_location(&emitter, &(*global)->span);
        if (module->build->layout.globals[(*global)->number].is_striped)
            emit_stripe_move(&emitter, "stripes_scatter", *global,
                             first_event_using(module->build->program, *global));
    }
    LLVMBuildRetVoid(emitter.builder);
}

static uint64_t total_demand(const struct demand *demand, uint64_t repeats)
{
    return demand->largest_handler + demand->functions + demand->recursive * repeats;
}

void emit_routines(struct module *module)
{
    module->functions_use_shards = functions_use_shards(module->build->program);
    const struct program *program = module->build->program;
    struct demands demands = {0};
    for (size_t i = 0; i < program->handlers.count; i++)
        if (module_has_probe(module, i) && module->build->first_user[i] == i &&
            module->build->bundle->probes.items[i].attachment.kind != PROBE_NEVER)
            emit_handler(module, i, &demands);
    uint64_t repeats = 0;
    for (size_t i = 0; i < module->pending.count; i++) {
        emit_function(module, module->pending.items[i], &demands);
        if (module->pending.items[i]->is_recursive)
            repeats = module->settings.nesting_limit;
    }
    if (module->target->handlers == HANDLERS_CONTROL) {
        emit_initialiser(module);
        emit_merger(module);
        emit_scatterer(module);
    }
    module->scratch_size = SCRATCH_STRINGS * scratch_string_size(module->settings.string_limit) +
                           total_demand(&demands.scratch, repeats);
    module->stack_size = CORE_STACK_BYTES + total_demand(&demands.stack, repeats);
}
