/* Reading and changing locals, globals and the elements of arrays. */
#include "codegen/emitter.h"

static const struct global_layout *layout_of(const struct emitter *emitter, const struct variable *global)
{
    return &emitter->build->layout.globals[global->number];
}

static const struct variable *variable_of(const struct node *node)
{
    return node_base_variable(node)->variable;
}

bool emit_reads_programs(const struct emitter *emitter, const struct variable *global)
{
    return layout_of(emitter, global)->is_read_in_kernel && emitter->module->target == &bpf_target;
}

LLVMValueRef emit_shape(struct emitter *emitter, const struct variable *global)
{
    LLVMValueRef *shape = &emitter->module->shapes[global->number];
    if (!*shape)
        *shape = module_add_constant(emitter->module,
                                     arena_printf(emitter->build->arena, "shape.%s", global->name),
                                     &layout_of(emitter, global)->shape, sizeof(struct shape));
    return *shape;
}

LLVMValueRef emit_home(struct emitter *emitter, const struct variable *global)
{
    const struct global_layout *layout = layout_of(emitter, global);
    if (layout->is_striped && module_runs_events(emitter->module))
        return CALL(emitter, "stripe_table", emitter->context, emit_number(emitter, (int64_t)layout->offset));
    if (global->storage != STORAGE_SHARDED || !module_runs_events(emitter->module))
        return emit_number(emitter, (int64_t)layout->offset);
    return LLVMBuildAdd(emitter->builder,
                        emitter->shard ? emitter->shard : emit_load(emitter, HIT_FIELD(emitter, shard)),
                        emit_number(emitter, (int64_t)layout->shard_offset), "");
}

/* A string is made in its place in the key. */
struct key emit_key(struct emitter *emitter, const struct node *node)
{
    uint64_t size = 0;
    for (size_t i = 1; i < node->children.count; i++)
        if (node_child(node, i)->kind != NODE_WILDCARD)
            size += type_holding(node_child(node, i)->type) == HELD_IN_BUFFER
                        ? string_buffer_size(emitter->module->settings.string_limit)
                        : sizeof(int64_t);
    struct key key = {emit_scratch(emitter, size), emit_number(emitter, 0), 0};
    for (size_t i = 1; i < node->children.count; i++) {
        const struct node *child = node_child(node, i);
        if (child->kind == NODE_WILDCARD)
            continue;
        key.given |= UINT64_C(1) << (i - 1);
        if (type_holding(child->type) != HELD_IN_BUFFER) {
            key.count = CALL(emitter, "pack_long", key.words, key.count, emit_value(emitter, child));
            continue;
        }
        LLVMValueRef place =
            LLVMBuildInBoundsGEP2(emitter->builder, emitter->module->word, key.words, &key.count, 1, "");
        emit_string_into(emitter, child, place);
        key.count = CALL(emitter, "pack_in_place", key.count, place);
    }
    return key;
}

static LLVMValueRef emit_lookup(struct emitter *emitter, const struct variable *array, struct key key)
{
    if (emit_reads_programs(emitter, array))
        return emit_checked(emitter, &array->span,
                            CALL(emitter, "programs_find", emitter->context, emit_home(emitter, array),
                                 emit_shape(emitter, array), key.words, key.count));
    return CALL_ON(emitter, array, "table_find", emit_home(emitter, array), emit_shape(emitter, array),
                   key.words, key.count);
}

LLVMValueRef emit_find(struct emitter *emitter, const struct node *node)
{
    if (node->kind == NODE_VARIABLE)
        return emit_home(emitter, node->variable);
    uint64_t frame_used = emitter->frame_used;
    LLVMValueRef element = emit_lookup(emitter, variable_of(node), emit_key(emitter, node));
    emitter->frame_used = frame_used;
    return element;
}

LLVMValueRef emit_fetch(struct emitter *emitter, const struct variable *global, enum type type,
                        LLVMValueRef place, LLVMValueRef buffer)
{
    bool is_foreign = emit_reads_programs(emitter, global);
    if (type_holding(type) != HELD_IN_BUFFER)
        return CALL_ON(emitter, global, is_foreign ? "programs_long_load" : "long_load", place);
    if (!buffer)
        buffer = emit_buffer(emitter);
    CALL_ON(emitter, global, is_foreign ? "programs_string_load" : "string_load", buffer, place);
    return buffer;
}

/* An element holds only the offset of its string. */
static LLVMValueRef emit_global_value(struct emitter *emitter, const struct node *node, LLVMValueRef place,
                                      LLVMValueRef buffer)
{
    if (type_holding(node->type) == HELD_IN_BUFFER && node->kind == NODE_INDEX)
        place = emit_fetch(emitter, variable_of(node), TYPE_LONG, place, NULL);
    return emit_fetch(emitter, variable_of(node), node->type, place, buffer);
}

LLVMValueRef emit_read(struct emitter *emitter, const struct node *node, LLVMValueRef buffer)
{
    const struct variable *variable = variable_of(node);
    if (variable->global)
        return emit_global_value(emitter, node, emit_find(emitter, node), buffer);
    LLVMValueRef local = emitter->locals[variable->number];
    if (type_holding(node->type) != HELD_IN_BUFFER)
        return emit_load(emitter, local);
    if (buffer)
        CALL(emitter, "string_copy", buffer, local);
    return buffer ? buffer : local;
}

void emit_set(struct emitter *emitter, const struct variable *variable, LLVMValueRef value)
{
    bool is_string = type_holding(cell_type(&variable->value)) == HELD_IN_BUFFER;
    if (variable->global)
        CALL_ON(emitter, variable, is_string ? "string_store" : "long_store", emit_home(emitter, variable),
                value);
    else if (is_string)
        CALL(emitter, "string_copy", emitter->locals[variable->number], value);
    else
        LLVMBuildStore(emitter->builder, value, emitter->locals[variable->number]);
}

static bool names_variable(const struct node *node, const void *variable)
{
    return node->kind == NODE_VARIABLE && node->variable == variable;
}

/* A string can be built in the local that receives it, if nothing can see it half done. */
static bool builds_in_place(const struct emitter *emitter, const struct node *node)
{
    const struct variable *variable = variable_of(node_child(node, 0));
    return type_holding(node->type) == HELD_IN_BUFFER && node->operation == OP_NONE && !variable->global &&
           !emitter->try_depth && !node_any(node_child(node, 1), names_variable, variable);
}

static LLVMValueRef emit_combination(struct emitter *emitter, const struct node *node, LLVMValueRef old,
                                     LLVMValueRef operand)
{
    if (node->operation != OP_CONCATENATE)
        return emit_arithmetic(emitter, node, old, operand);
    CALL(emitter, "string_append", old, operand);
    return old;
}

static LLVMValueRef emit_obtain(struct emitter *emitter, const struct node *target, struct key key)
{
    const struct variable *variable = variable_of(target);
    if (target->kind == NODE_VARIABLE)
        return variable->global ? emit_home(emitter, variable) : NULL;
    LLVMValueRef table = emit_home(emitter, variable);
    LLVMValueRef element = CALL_ON(emitter, variable, "table_obtain", emitter->context, table,
                                   emit_shape(emitter, variable), key.words, key.count);
    emit_fail_if(emitter, LLVMBuildIsNull(emitter->builder, element, ""), &target->span);
    return element;
}

LLVMValueRef emit_assignment(struct emitter *emitter, const struct node *node)
{
    const struct node *target = node_child(node, 0);
    const struct variable *variable = variable_of(target);
    if (builds_in_place(emitter, node)) {
        emit_string_into(emitter, node_child(node, 1), emitter->locals[variable->number]);
        return emitter->locals[variable->number];
    }
    struct key key = target->kind == NODE_INDEX ? emit_key(emitter, target) : (struct key){0};
    LLVMValueRef value = emit_value(emitter, node_child(node, 1));
    LLVMValueRef place = emit_obtain(emitter, target, key);
    if (node->operation == OP_ACCUMULATE) {
        CALL_ON(emitter, variable, "statistic_add", place, emit_shape(emitter, variable), value);
        if (variable->has_percentiles) {
            LLVMValueRef table = variable->key_count ? emit_home(emitter, variable) : emit_number(emitter, 0);
            LLVMValueRef sketch = LLVMBuildAdd(
                emitter->builder, place,
                emit_number(emitter, (int64_t)layout_of(emitter, variable)->shape.sketch_offset), "");
            CHECKED_CALL_ON(emitter, variable, target, "sketch_add", table, sketch, value);
        }
        return value;
    }

    LLVMValueRef old = NULL;
    if (node->operation != OP_NONE) {
        old = place ? emit_global_value(emitter, target, place, NULL) : emit_read(emitter, target, NULL);
        value = emit_combination(emitter, node, old, value);
    }
    if (target->kind == NODE_INDEX && type_holding(target->type) == HELD_IN_BUFFER)
        CHECKED_CALL_ON(emitter, variable, target, "table_store_string", emit_home(emitter, variable), place,
                        value);
    else if (target->kind == NODE_INDEX)
        CALL_ON(emitter, variable, "long_store", place, value);
    else if (place || node->operation != OP_CONCATENATE)
        emit_set(emitter, variable, value);
    return node->kind == NODE_POSTFIX ? old : value;
}

static bool is_slice(const struct variable *array, struct key key)
{
    return key.given != (UINT64_C(1) << array->key_count) - 1;
}

static LLVMValueRef emit_slice_call(struct emitter *emitter, const char *name, const struct variable *array,
                                    struct key key)
{
    return CALL_ON(emitter, array, name, emit_home(emitter, array), emit_shape(emitter, array), key.words,
                   emit_number(emitter, (int64_t)key.given));
}

LLVMValueRef emit_membership(struct emitter *emitter, const struct node *node)
{
    const struct variable *array = variable_of(node);
    struct key key = emit_key(emitter, node);
    if (is_slice(array, key))
        return emit_slice_call(emitter, "slice_exists", array, key);
    return emit_word_of(emitter, emit_is_true(emitter, emit_lookup(emitter, array, key)));
}

void emit_delete(struct emitter *emitter, const struct node *target)
{
    const struct variable *variable = variable_of(target);
    enum type type = cell_type(&variable->value);
    if (target->kind == NODE_INDEX) {
        struct key key = emit_key(emitter, target);
        if (is_slice(variable, key)) {
            emit_slice_call(emitter, "slice_remove", variable, key);
            return;
        }
        LLVMValueRef element = emit_lookup(emitter, variable, key);
        CALL_ON(emitter, variable, "table_remove", emit_home(emitter, variable),
                emit_shape(emitter, variable), element);
    } else if (variable->key_count || type == TYPE_STAT) {
        CALL_ON(emitter, variable, variable->key_count ? "table_clear" : "value_clear",
                emit_home(emitter, variable), emit_shape(emitter, variable));
    } else {
        emit_set(emitter, variable,
                 type_holding(type) == HELD_IN_BUFFER ? emit_literal(emitter, "") : emit_number(emitter, 0));
    }
}
