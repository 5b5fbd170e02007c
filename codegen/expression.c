/* Expressions. Operands are evaluated from left to right. */
#include "codegen/emitter.h"

#include <string.h>

#include "abi/regex.h"
#include "codegen/embedded/embedded.h"
#include "lang/check/builtins.h"
#include "runtime/core/floats/float.h"

LLVMValueRef *emit_operands(struct emitter *emitter, const struct node *node)
{
    LLVMValueRef *values = arena_array(emitter->build->arena, LLVMValueRef, node->children.count);
    for (size_t i = 0; i < node->children.count; i++) {
        const struct node *child = node_child(node, i);
        if (child->kind == NODE_HISTOGRAM)
            values[i] = emit_find(emitter, node_child(child, 0));
        else if (child->kind != NODE_WILDCARD)
            values[i] = emit_value(emitter, child);
    }
    return values;
}

LLVMValueRef emit_arithmetic(struct emitter *emitter, const struct node *node, LLVMValueRef left,
                             LLVMValueRef right)
{
    static const LLVMOpcode OPCODES[] = {[OP_ADD] = LLVMAdd,          [OP_SUBTRACT] = LLVMSub,
                                         [OP_MULTIPLY] = LLVMMul,     [OP_SHIFT_LEFT] = LLVMShl,
                                         [OP_SHIFT_RIGHT] = LLVMAShr, [OP_SHIFT_RIGHT_UNSIGNED] = LLVMLShr,
                                         [OP_AND] = LLVMAnd,          [OP_OR] = LLVMOr,
                                         [OP_XOR] = LLVMXor};
    static const char *const OF_FLOATS[] = {[OP_ADD] = "float_add",
                                            [OP_SUBTRACT] = "float_subtract",
                                            [OP_MULTIPLY] = "float_multiply",
                                            [OP_DIVIDE] = "float_divide"};
    enum operation operation = node->operation;
    if (node->type == TYPE_FLOAT)
        return operation == OP_REMAINDER
                   ? CALL(emitter, "float_remainder", left, right, emit_number(emitter, false))
                   : CALL(emitter, OF_FLOATS[operation], left, right);
    if (operation == OP_DIVIDE || operation == OP_REMAINDER)
        return CHECKED_CALL(emitter, node, "long_divide", left, right,
                            emit_number(emitter, operation == OP_REMAINDER));
    if (operation >= OP_SHIFT_LEFT && operation <= OP_SHIFT_RIGHT_UNSIGNED)
        right = LLVMBuildAnd(emitter->builder, right, emit_number(emitter, 63), "");
    return LLVMBuildBinOp(emitter->builder, OPCODES[operation], left, right, "");
}

static LLVMValueRef emit_comparison(struct emitter *emitter, const struct node *node)
{
    static const LLVMIntPredicate PREDICATES[] = {
        [OP_EQUAL] = LLVMIntEQ,       [OP_NOT_EQUAL] = LLVMIntNE, [OP_LESS] = LLVMIntSLT,
        [OP_LESS_EQUAL] = LLVMIntSLE, [OP_GREATER] = LLVMIntSGT,  [OP_GREATER_EQUAL] = LLVMIntSGE};
    static const int64_t FLOAT_ORDERS[] = {
        [OP_EQUAL] = FLOAT_EQUAL,     [OP_NOT_EQUAL] = ~FLOAT_EQUAL,
        [OP_LESS] = FLOAT_LESS,       [OP_LESS_EQUAL] = FLOAT_LESS | FLOAT_EQUAL,
        [OP_GREATER] = FLOAT_GREATER, [OP_GREATER_EQUAL] = FLOAT_GREATER | FLOAT_EQUAL};
    LLVMValueRef *values = emit_operands(emitter, node);
    if (node_child(node, 0)->type == TYPE_FLOAT) {
        LLVMValueRef order = CALL(emitter, "float_compare", values[0], values[1]);
        return emit_word_of(
            emitter,
            emit_is_true(emitter, LLVMBuildAnd(emitter->builder, order,
                                               emit_number(emitter, FLOAT_ORDERS[node->operation]), "")));
    }
    if (node_child(node, 0)->type == TYPE_STRING) {
        bool is_equality = node->operation == OP_EQUAL || node->operation == OP_NOT_EQUAL;
        values[0] = CALL(emitter, is_equality ? "string_equal" : "string_compare", values[0], values[1]);
        values[1] = emit_number(emitter, is_equality);
    }
    return emit_word_of(
        emitter, LLVMBuildICmp(emitter->builder, PREDICATES[node->operation], values[0], values[1], ""));
}

static LLVMValueRef emit_logical(struct emitter *emitter, const struct node *node)
{
    bool is_or = node->operation == OP_LOGICAL_OR;
    LLVMBasicBlockRef second = emit_new_block(emitter, "second");
    LLVMBasicBlockRef done = emit_new_block(emitter, "decided");
    LLVMValueRef values[2] = {emit_is_true(emitter, emit_value(emitter, node_child(node, 0)))};
    LLVMBasicBlockRef sources[2] = {LLVMGetInsertBlock(emitter->builder)};
    LLVMBuildCondBr(emitter->builder, values[0], is_or ? done : second, is_or ? second : done);
    emit_enter(emitter, second);
    values[1] = emit_is_true(emitter, emit_value(emitter, node_child(node, 1)));
    sources[1] = LLVMGetInsertBlock(emitter->builder);
    emit_enter(emitter, done);
    LLVMValueRef outcome = LLVMBuildPhi(emitter->builder, LLVMTypeOf(values[0]), "");
    LLVMAddIncoming(outcome, values, sources, 2);
    return emit_word_of(emitter, outcome);
}

static LLVMValueRef emit_binary(struct emitter *emitter, const struct node *node)
{
    if (node_is_comparison(node))
        return emit_comparison(emitter, node);
    if (node->operation == OP_LOGICAL_AND || node->operation == OP_LOGICAL_OR)
        return emit_logical(emitter, node);
    LLVMValueRef *values = emit_operands(emitter, node);
    return emit_arithmetic(emitter, node, values[0], values[1]);
}

static LLVMValueRef emit_negation(struct emitter *emitter, LLVMValueRef word)
{
    return emit_word_of(emitter, LLVMBuildNot(emitter->builder, emit_is_true(emitter, word), ""));
}

static LLVMValueRef emit_unary(struct emitter *emitter, const struct node *node)
{
    LLVMValueRef operand = emit_value(emitter, node_child(node, 0));
    if (node->operation == OP_NOT)
        return emit_negation(emitter, operand);
    if (node->operation == OP_COMPLEMENT)
        return LLVMBuildNot(emitter->builder, operand, "");
    if (node->type == TYPE_FLOAT)
        return node->operation == OP_ADD
                   ? operand
                   : LLVMBuildXor(emitter->builder, operand, emit_number(emitter, (int64_t)FLOAT_SIGN), "");
    return emit_arithmetic(emitter, node, emit_number(emitter, 0), operand);
}

/* As a statement, the branches may have no value. */
static LLVMValueRef emit_conditional(struct emitter *emitter, const struct node *node, LLVMValueRef buffer)
{
    LLVMValueRef slot = buffer ? NULL : emit_slot(emitter);
    LLVMBasicBlockRef branches[] = {emit_new_block(emitter, "then"), emit_new_block(emitter, "else")};
    LLVMBasicBlockRef done = emit_new_block(emitter, "chosen");
    LLVMBuildCondBr(emitter->builder, emit_is_true(emitter, emit_value(emitter, node_child(node, 0))),
                    branches[0], branches[1]);
    for (size_t i = 0; i < COUNT_OF(branches); i++) {
        const struct node *branch = node_child(node, 1 + i);
        emit_enter(emitter, branches[i]);
        if (buffer && branch->type == TYPE_STRING)
            emit_string_into(emitter, branch, buffer);
        else if (slot && type_holding(branch->type) == HELD_IN_WORD)
            LLVMBuildStore(emitter->builder, emit_value(emitter, branch), slot);
        else
            emit_value(emitter, branch);
        LLVMBuildBr(emitter->builder, done);
    }
    emit_enter(emitter, done);
    return slot ? emit_load(emitter, slot) : buffer;
}

static LLVMValueRef emit_match(struct emitter *emitter, const struct node *node)
{
    LLVMValueRef subject = emit_value(emitter, node_child(node, 0));
    LLVMValueRef regex = module_add_constant(emitter->module, "regex", node->regex, regex_size(node->regex));
    LLVMValueRef found = CALL(emitter, "regex_match", emitter->context, regex, subject,
                              emit_scratch(emitter, regex_work_size(node->regex)));
    return node->operation == OP_EQUAL ? found : emit_negation(emitter, found);
}

static void refuse_builtin(struct emitter *emitter, const struct node *node)
{
    const struct routine *routine = emitter->routine;
    struct span span = span_in_script(&node->span) || !routine->cause.source ? node->span : routine->cause;
    diagnose_error(emitter->build->program->diagnostics, span, TAG_UNSUPPORTED, "%s() is not available in %s",
                   routine->function && !span_in_script(&node->span) ? routine->name : node->builtin->name,
                   emitter->module->target->name);
}

/* At a system call's entry, the guard has tested the number before it takes the arguments. */
static bool takes_unread_arguments(const struct emitter *emitter, const struct node *node)
{
    const unsigned readers = BUILTIN_OPERANDS | BUILTIN_ARGUMENTS | BUILTIN_EMBEDDED;
    return strcmp(node->builtin->name, "syscall_take") == 0 && !node_child(node, 0)->number &&
           !(emitter->routine->effects.builtin_flags & readers);
}

static LLVMValueRef emit_builtin(struct emitter *emitter, const struct node *node, LLVMValueRef buffer)
{
    const struct builtin *builtin = node->builtin;
    if (takes_unread_arguments(emitter, node))
        return emit_number(emitter, 0);
    if (builtin->flags & (BUILTIN_WARNS | BUILTIN_SHELL)) {
        bool is_switch = builtin == builtin_find("__switch_file");
        emitter->build->bundle->needs |= is_switch ? NEEDS_NEW_FILES : 0;
        emit_record(emitter, node,
                    is_switch                        ? FORMAT_SWITCH
                    : builtin->flags & BUILTIN_WARNS ? FORMAT_WARNING
                                                     : FORMAT_COMMAND);
        return NULL;
    }
    LLVMValueRef function = module_core_function(
        emitter->module, arena_printf(emitter->build->arena, "builtin_%s", builtin->name));
    if (!function) {
        refuse_builtin(emitter, node);
        return emit_number(emitter, 0);
    }
    LLVMValueRef *operands = emit_operands(emitter, node);
    VECTOR(LLVMValueRef) arguments = {0};
    vector_push(emitter->build->arena, &arguments, emitter->context);
    if (buffer)
        vector_push(emitter->build->arena, &arguments, buffer);
    for (size_t i = 0; i < node->children.count; i++)
        vector_push(emitter->build->arena, &arguments, operands[i]);
    const struct bundle *bundle = emitter->build->bundle;
    bool reads_programs_maps = builtin->flags & BUILTIN_USER_MAPS && bundle->maps_runtime != bundle->runtime;
    LLVMValueRef result =
        emit_call_in_image(emitter, reads_programs_maps, function, arguments.items, arguments.count);
    return builtin->flags & BUILTIN_FAILS ? emit_checked(emitter, &node->span, result) : result;
}

static LLVMValueRef emit_script_call(struct emitter *emitter, const struct node *node, LLVMValueRef buffer)
{
    return emit_function_call(emitter, node->function, &node->span, emit_operands(emitter, node), buffer);
}

static LLVMValueRef emit_bucket(struct emitter *emitter, const struct node *node)
{
    LLVMValueRef *values = emit_operands(emitter, node);
    const struct variable *aggregate = node_base_variable(node_child(node_child(node, 0), 0))->variable;
    return CHECKED_CALL_ON(emitter, aggregate, node, "statistic_bucket", values[0],
                           emit_shape(emitter, aggregate), values[1]);
}

void emit_string_into(struct emitter *emitter, const struct node *node, LLVMValueRef buffer)
{
    uint64_t frame_used = emitter->frame_used;
    switch (node->kind) {
    case NODE_VARIABLE:
    case NODE_INDEX:
        emit_read(emitter, node, buffer);
        break;
    case NODE_BINARY:
        emit_string_into(emitter, node_child(node, 0), buffer);
        CALL(emitter, "string_append", buffer, emit_value(emitter, node_child(node, 1)));
        break;
    case NODE_CONDITIONAL:
        emit_conditional(emitter, node, buffer);
        break;
    case NODE_CALL:
        emit_script_call(emitter, node, buffer);
        break;
    case NODE_BUILTIN:
        emit_builtin(emitter, node, buffer);
        break;
    case NODE_EMBEDDED:
        emit_embedded(emitter, node, buffer);
        break;
    case NODE_PRINT:
        emit_sprint(emitter, node, buffer);
        break;
    default:
        CALL(emitter, "string_copy", buffer,
             node->kind == NODE_STRING ? emit_literal(emitter, node->text) : emit_assignment(emitter, node));
    }
    emitter->frame_used = frame_used;
}

static LLVMValueRef emit_string(struct emitter *emitter, const struct node *node)
{
    if (node->kind == NODE_STRING)
        return emit_literal(emitter, node->text);
    if (node->kind == NODE_VARIABLE && !node->variable->global && !emitter->copies_locals)
        return emit_read(emitter, node, NULL);
    LLVMValueRef buffer = emit_buffer(emitter);
    emit_string_into(emitter, node, buffer);
    return buffer;
}

LLVMValueRef emit_value(struct emitter *emitter, const struct node *node)
{
    if (node->type == TYPE_STRING)
        return emit_string(emitter, node);
    if (node->type == TYPE_STAT || node->type == TYPE_HISTOGRAM)
        return NULL; /* a statement that only names one */
    switch (node->kind) {
    case NODE_VARIABLE:
    case NODE_INDEX:
        return emit_read(emitter, node, NULL);
    case NODE_UNARY:
        return emit_unary(emitter, node);
    case NODE_BINARY:
        return emit_binary(emitter, node);
    case NODE_CONDITIONAL:
        return emit_conditional(emitter, node, NULL);
    case NODE_ASSIGN:
    case NODE_POSTFIX:
        return emit_assignment(emitter, node);
    case NODE_IN:
        return emit_membership(emitter, node);
    case NODE_MATCH:
        return emit_match(emitter, node);
    case NODE_CALL:
        return emit_script_call(emitter, node, NULL);
    case NODE_BUILTIN:
        return emit_builtin(emitter, node, NULL);
    case NODE_EMBEDDED:
        return emit_embedded(emitter, node, NULL);
    case NODE_PRINT:
        emit_print(emitter, node);
        return NULL;
    case NODE_EXTRACT: {
        LLVMValueRef place = emit_find(emitter, node_child(node, 0));
        return CHECKED_CALL_ON(emitter, node_base_variable(node_child(node, 0))->variable, node,
                               "statistic_extract", place, emit_number(emitter, node->number));
    }
    case NODE_PERCENTILE: {
        const struct variable *aggregate = node_base_variable(node_child(node, 0))->variable;
        LLVMValueRef percent = emit_value(emitter, node_child(node, 1));
        LLVMValueRef place = emit_find(emitter, node_child(node, 0));
        return CHECKED_CALL_ON(emitter, aggregate, node, "statistic_percentile", place,
                               emit_shape(emitter, aggregate), percent);
    }
    case NODE_BUCKET:
        return emit_bucket(emitter, node);
    default:
        return emit_number(emitter, node->number);
    }
}

static bool assigns_string(const struct node *node, const void *root)
{
    return node != root && node->kind == NODE_ASSIGN && node->type == TYPE_STRING;
}

LLVMValueRef emit_root(struct emitter *emitter, const struct node *node)
{
    emitter->copies_locals = node_any(node, assigns_string, node);
    return node->kind == NODE_ASSIGN ? emit_assignment(emitter, node) : emit_value(emitter, node);
}
