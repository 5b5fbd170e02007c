/* Statements. Each turn of a loop counts as an action, which is what bounds a handler's time. */
#include "codegen/emitter.h"

static void emit_branch(struct emitter *emitter, const struct node *condition, LLVMBasicBlockRef otherwise)
{
    uint64_t frame_used = emitter->frame_used;
    emit_require(emitter, emit_root(emitter, condition), otherwise);
    emitter->frame_used = frame_used;
}

static void emit_if(struct emitter *emitter, const struct node *node)
{
    LLVMBasicBlockRef done = emit_new_block(emitter, "endif");
    LLVMBasicBlockRef otherwise = node_child(node, 2) ? emit_new_block(emitter, "else") : done;
    emit_branch(emitter, node_child(node, 0), otherwise);
    emit_statement(emitter, node_child(node, 1));
    if (otherwise != done) {
        LLVMBuildBr(emitter->builder, done);
        emit_enter(emitter, otherwise);
        emit_statement(emitter, node_child(node, 2));
    }
    emit_enter(emitter, done);
}

static void emit_loop_body(struct emitter *emitter, const struct node *loop, LLVMBasicBlockRef again,
                           LLVMBasicBlockRef done)
{
    LLVMBasicBlockRef outer_break = emitter->on_break;
    LLVMBasicBlockRef outer_continue = emitter->on_continue;
    emitter->on_break = done;
    emitter->on_continue = again;
    emit_checked(emitter, &loop->span, CALL(emitter, "hit_count_action", emitter->context));
    emit_statement(emitter, vector_last(&loop->children));
    emitter->on_break = outer_break;
    emitter->on_continue = outer_continue;
}

static void emit_loop(struct emitter *emitter, const struct node *node)
{
    LLVMBasicBlockRef test = emit_new_block(emitter, "loop");
    LLVMBasicBlockRef step = emit_new_block(emitter, "step");
    LLVMBasicBlockRef done = emit_new_block(emitter, "endloop");
    emit_statement(emitter, node_child(node, 0));
    emit_enter(emitter, test);
    if (node_child(node, 1))
        emit_branch(emitter, node_child(node, 1), done);
    emit_loop_body(emitter, node, step, done);
    emit_enter(emitter, step);
    emit_statement(emitter, node_child(node, 2));
    LLVMBuildBr(emitter->builder, test);
    emit_enter(emitter, done);
}

/* A foreach between its start and its turns. */
struct iteration {
    const struct node *loop;
    const struct variable *variable;
    LLVMValueRef state; /* an array's walk, or a histogram's aggregate */
};

static LLVMValueRef start_walk(struct emitter *emitter, const struct node *loop, const struct variable *array)
{
    const struct node *source = node_child(loop, FOREACH_SOURCE);
    const struct node *keys = node_child(loop, FOREACH_KEYS);
    int64_t column = source->sort_direction ? SORT_VALUE : SORT_NONE;
    int direction = source->sort_direction;
    for (size_t i = 0; i < keys->children.count; i++) {
        if (node_child(keys, i)->sort_direction) {
            column = (int64_t)i;
            direction = node_child(keys, i)->sort_direction;
        }
    }
    LLVMValueRef walk = emit_scratch(emitter, sizeof(struct walk));
    uint64_t frame_used = emitter->frame_used;
    struct key slice = emit_key(emitter, source);
    CALL(emitter, "walk_order", walk, emit_shape(emitter, array), emit_number(emitter, column),
         emit_number(emitter, direction < 0));
    CHECKED_CALL_ON(emitter, array, source, "walk_start", walk, emit_home(emitter, array),
                    emit_number(emitter, loop->number), slice.words,
                    emit_number(emitter, (int64_t)slice.given));
    emitter->frame_used = frame_used;
    return walk;
}

static void take_element(struct emitter *emitter, const struct iteration *iteration, LLVMBasicBlockRef done)
{
    const struct variable *array = iteration->variable;
    const struct node *keys = node_child(iteration->loop, FOREACH_KEYS);
    const struct node *value = node_child(iteration->loop, FOREACH_VALUE);
    uint64_t frame_used = emitter->frame_used;
    LLVMValueRef buffer = emit_buffer(emitter);
    LLVMValueRef element = CALL_ON(emitter, array, "walk_next", iteration->state);
    emit_require(emitter, element, done);
    for (size_t i = 0; i < keys->children.count; i++) {
        const struct node *key = node_child(keys, i);
        LLVMValueRef place = CALL_ON(emitter, array, "element_key", emit_shape(emitter, array), element,
                                     emit_number(emitter, (int64_t)i));
        emit_set(emitter, key->variable, emit_fetch(emitter, array, key->type, place, buffer));
    }
    if (value) {
        LLVMValueRef place = type_holding(value->type) == HELD_IN_BUFFER
                                 ? emit_fetch(emitter, array, TYPE_LONG, element, NULL)
                                 : element;
        emit_set(emitter, value->variable, emit_fetch(emitter, array, value->type, place, buffer));
    }
    emitter->frame_used = frame_used;
}

static void take_bucket(struct emitter *emitter, const struct iteration *iteration, LLVMValueRef turn,
                        LLVMBasicBlockRef done)
{
    const struct node *loop = iteration->loop;
    LLVMValueRef count = emit_number(emitter, iteration->variable->buckets.count);
    emit_require(emitter, LLVMBuildSub(emitter->builder, count, turn, ""), done);
    emit_set(emitter, node_child(node_child(loop, FOREACH_KEYS), 0)->variable, turn);
    if (node_child(loop, FOREACH_VALUE))
        emit_set(emitter, node_child(loop, FOREACH_VALUE)->variable,
                 CHECKED_CALL_ON(emitter, iteration->variable, loop, "statistic_bucket", iteration->state,
                                 emit_shape(emitter, iteration->variable), turn));
}

static void emit_foreach(struct emitter *emitter, const struct node *loop)
{
    const struct node *source = node_child(loop, FOREACH_SOURCE);
    bool is_histogram = source->kind == NODE_HISTOGRAM;
    struct iteration iteration = {
        loop, node_base_variable(is_histogram ? node_child(source, 0) : source)->variable, NULL};
    LLVMValueRef limit =
        node_child(loop, FOREACH_LIMIT) ? emit_root(emitter, node_child(loop, FOREACH_LIMIT)) : NULL;
    LLVMValueRef walks = emit_load(emitter, HIT_FIELD(emitter, walks));
    iteration.state = is_histogram ? emit_find(emitter, node_child(source, 0))
                                   : start_walk(emitter, loop, iteration.variable);
    LLVMValueRef turns = emit_slot(emitter);
    LLVMBuildStore(emitter->builder, emit_number(emitter, 0), turns);

    LLVMBasicBlockRef again = emit_new_block(emitter, "foreach");
    LLVMBasicBlockRef done = emit_new_block(emitter, "endforeach");
    emit_enter(emitter, again);
    LLVMValueRef turn = emit_load(emitter, turns);
    LLVMBuildStore(emitter->builder, LLVMBuildAdd(emitter->builder, turn, emit_number(emitter, 1), ""),
                   turns);
    if (limit)
        emit_require(emitter,
                     emit_word_of(emitter, LLVMBuildICmp(emitter->builder, LLVMIntSLT, turn, limit, "")),
                     done);
    if (is_histogram)
        take_bucket(emitter, &iteration, turn, done);
    else
        take_element(emitter, &iteration, done);
    emit_loop_body(emitter, loop, again, done);
    LLVMBuildBr(emitter->builder, again);
    emit_enter(emitter, done);
    LLVMBuildStore(emitter->builder, walks, HIT_FIELD(emitter, walks));
}

static void emit_try(struct emitter *emitter, const struct node *node)
{
    LLVMBasicBlockRef outer = emitter->on_error;
    LLVMBasicBlockRef caught = emit_new_block(emitter, "catch");
    LLVMBasicBlockRef done = emit_new_block(emitter, "endtry");
    LLVMValueRef walks = node_contains(node_child(node, 0), NODE_FOREACH)
                             ? emit_load(emitter, HIT_FIELD(emitter, walks))
                             : NULL;
    emitter->on_error = caught;
    emitter->try_depth++;
    emit_statement(emitter, node_child(node, 0));
    emitter->try_depth--;
    emitter->on_error = outer;
    LLVMBuildBr(emitter->builder, done);

    emit_enter(emitter, caught);
    if (walks)
        LLVMBuildStore(emitter->builder, walks, HIT_FIELD(emitter, walks));
    LLVMValueRef message = emit_buffer(emitter);
    emit_require(emitter, CALL(emitter, "error_catch", emitter->context, message), outer);
    if (node_child(node, 1))
        emit_set(emitter, node_child(node, 1)->variable, message);
    emit_statement(emitter, node_child(node, 2));
    emit_enter(emitter, done);
}

static void emit_return(struct emitter *emitter, const struct node *value)
{
    if (value && type_holding(value->type) == HELD_IN_BUFFER && !emitter->try_depth &&
        !node_contains(value, NODE_ASSIGN)) {
        emitter->copies_locals = false;
        emit_string_into(emitter, value, emitter->result);
    } else if (value && type_holding(value->type) == HELD_IN_BUFFER) {
        CALL(emitter, "string_copy", emitter->result, emit_root(emitter, value));
    } else if (value) {
        LLVMBuildStore(emitter->builder, emit_root(emitter, value), emitter->result);
    }
    emit_jump(emitter, emitter->on_return);
}

void emit_statement(struct emitter *emitter, const struct node *node)
{
    if (!node)
        return;
    uint64_t frame_used = emitter->frame_used;
    switch (node->kind) {
    case NODE_BLOCK:
        vector_each(child, &node->children)
            emit_statement(emitter, *child);
        break;
    case NODE_IF:
        emit_if(emitter, node);
        break;
    case NODE_LOOP:
        emit_loop(emitter, node);
        break;
    case NODE_FOREACH:
        emitter->copies_locals = true;
        emit_foreach(emitter, node);
        break;
    case NODE_TRY:
        emit_try(emitter, node);
        break;
    case NODE_DELETE:
        emitter->copies_locals = node_contains(node, NODE_ASSIGN);
        emit_delete(emitter, node_child(node, 0));
        break;
    case NODE_RETURN:
        emit_return(emitter, node_child(node, 0));
        break;
    case NODE_NEXT:
        emit_jump(emitter, emitter->on_next);
        break;
    case NODE_BREAK:
    case NODE_CONTINUE:
        emit_jump(emitter, node->kind == NODE_BREAK ? emitter->on_break : emitter->on_continue);
        break;
    default:
        emit_root(emitter, node);
    }
    emitter->frame_used = frame_used;
}
