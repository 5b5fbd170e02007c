#include "codegen/embedded/embedded.h"

#include "abi/embedded_call.h"

static uint64_t slot_size(const struct emitter *emitter, const struct node *node)
{
    return node->type == TYPE_STRING ? string_buffer_size(emitter->module->settings.string_limit)
                                     : sizeof(int64_t);
}

static void store(struct emitter *emitter, LLVMValueRef call, size_t offset, uint64_t number)
{
    LLVMBuildStore(emitter->builder, emit_number(emitter, (int64_t)number),
                   emit_offset(emitter, call, offset));
}

/* The C leaves a string's length as it was. */
static LLVMValueRef take(struct emitter *emitter, const struct node *node, LLVMValueRef slot,
                         LLVMValueRef buffer)
{
    if (node->type != TYPE_STRING)
        return emit_load(emitter, slot);
    buffer = buffer ? buffer : emit_buffer(emitter);
    CALL(emitter, "string_set_text", buffer, emit_offset(emitter, slot, offsetof(struct string, bytes)),
         emit_number(emitter, (int64_t)emitter->module->settings.string_limit));
    return buffer;
}

/* On kmod the module has the C, and the controller asks for it there. */
static LLVMValueRef own_function(struct module *module)
{
    if (module->build->bundle->runtime != RUNTIME_USER)
        return LLVMConstNull(module->pointer);
    LLVMValueRef function = LLVMGetNamedFunction(module->ir, "tscript_embedded");
    if (!function)
        function = LLVMAddFunction(
            module->ir, "tscript_embedded",
            LLVMFunctionType(LLVMVoidTypeInContext(module->llvm), &module->pointer, 1, false));
    LLVMSetVisibility(function, LLVMHiddenVisibility);
    module->has_c = true;
    return function;
}

static void emit_output(struct emitter *emitter, LLVMValueRef call)
{
    struct build *build = emitter->build;
    struct bundle_format format = {.global = ""};
    vector_push(build->arena, &format.directives,
                (struct directive){.prefix = "", .style = 's', .precision = NO_PRECISION});
    vector_push(build->arena, &build->bundle->formats, format);
    CALL(emitter, "embedded_print", emitter->context, call, emit_buffer(emitter),
         emit_scratch(emitter, sizeof(struct record) + string_buffer_size(build->bundle->string_limit)),
         emit_number(emitter, (int64_t)(FORMAT_FIRST_OWN + build->bundle->formats.count - 1)));
}

LLVMValueRef emit_embedded(struct emitter *emitter, const struct node *piece, LLVMValueRef buffer)
{
    struct build *build = emitter->build;
    size_t number = 0;
    while (number < build->pieces.count && build->pieces.items[number] != piece)
        number++;
    if (number == build->pieces.count)
        vector_push(build->arena, &build->pieces, (struct node *)piece);

    LLVMValueRef *values = emit_operands(emitter, piece);
    uint64_t *offsets = arena_array(build->arena, uint64_t, piece->children.count + 1);
    offsets[0] = sizeof(struct tscript_call) + slot_size(emitter, piece);
    for (size_t i = 0; i < piece->children.count; i++)
        offsets[i + 1] = offsets[i] + slot_size(emitter, node_child(piece, i));
    bool prints = embedded_prints(build, piece);
    uint64_t end = offsets[piece->children.count];
    uint64_t size = end + (prints ? TSCRIPT_OUTPUT_BYTES : 0);
    LLVMValueRef call = emit_scratch(emitter, size);
    LLVMValueRef result = emit_offset(emitter, call, sizeof(struct tscript_call));
    store(emitter, call, offsetof(struct tscript_call, piece), number);
    store(emitter, call, offsetof(struct tscript_call, size), size);
    store(emitter, call, offsetof(struct tscript_call, output_start), prints ? end : 0);
    if (piece->type == TYPE_STRING)
        emit_clear_string(emitter, result);
    else
        store(emitter, result, 0, 0);
    for (size_t i = 0; i < piece->children.count; i++) {
        if (node_child(piece, i)->type == TYPE_STRING)
            CALL(emitter, "string_copy", emit_offset(emitter, call, offsets[i]), values[i]);
        else
            LLVMBuildStore(emitter->builder, values[i], emit_offset(emitter, call, offsets[i]));
    }

    CALL(emitter, "embedded_run", emitter->context, call, own_function(emitter->module));
    if (prints)
        emit_output(emitter, call);
    for (size_t i = 0; i < piece->children.count; i++) {
        const struct node *variable = node_child(piece, i);
        if (variable->use & USE_WRITE)
            emit_set(emitter, variable->variable,
                     take(emitter, variable, emit_offset(emitter, call, offsets[i]), NULL));
    }
    CHECKED_CALL(emitter, piece, "embedded_check", call);
    return take(emitter, piece, result, buffer);
}
