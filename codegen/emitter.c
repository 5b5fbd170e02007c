#include "codegen/emitter.h"

#include <string.h>

void emitter_start(struct emitter *emitter, struct module *module, LLVMValueRef function, LLVMValueRef frame)
{
    *emitter = (struct emitter){.module = module,
                                .build = module->build,
                                .builder = module->builder,
                                .function = function,
                                .context = LLVMGetParam(function, 0),
                                .frame = frame};
    emitter->entry = emit_new_block(emitter, "entry");
    LLVMPositionBuilderAtEnd(emitter->builder, emitter->entry);
    if (!frame)
        emitter->frame =
            emit_offset(emitter, emitter->context,
                        CONTEXT_BYTES + SCRATCH_STRINGS * scratch_string_size(module->settings.string_limit));
}

LLVMValueRef emit_number(const struct emitter *emitter, int64_t number)
{
    return LLVMConstInt(emitter->module->word, (uint64_t)number, false);
}

LLVMValueRef emit_literal(struct emitter *emitter, const char *text)
{
    struct module *module = emitter->module;
    LLVMValueRef literal = map_get(&module->strings, text);
    if (literal)
        return literal;
    size_t length = strnlen(text, module->settings.string_limit);
    struct string *string = arena_alloc(emitter->build->arena, string_buffer_size(length));
    string->length = length;
    memcpy(string->bytes, text, length);
    literal = module_add_constant(module, "string", string, string_buffer_size(length));
    map_put(emitter->build->arena, &module->strings, text, literal);
    return literal;
}

LLVMValueRef emit_offset(struct emitter *emitter, LLVMValueRef pointer, uint64_t bytes)
{
    LLVMValueRef distance = emit_number(emitter, (int64_t)bytes);
    return LLVMBuildInBoundsGEP2(emitter->builder, LLVMInt8TypeInContext(emitter->module->llvm), pointer,
                                 &distance, 1, "");
}

LLVMValueRef emit_load(struct emitter *emitter, LLVMValueRef pointer)
{
    return LLVMBuildLoad2(emitter->builder, emitter->module->word, pointer, "");
}

LLVMValueRef emit_slot(struct emitter *emitter)
{
    LLVMBasicBlockRef current = LLVMGetInsertBlock(emitter->builder);
    LLVMPositionBuilder(emitter->builder, emitter->entry, LLVMGetFirstInstruction(emitter->entry));
    LLVMValueRef slot = LLVMBuildAlloca(emitter->builder, emitter->module->word, "");
    LLVMPositionBuilderAtEnd(emitter->builder, current);
    return slot;
}

LLVMValueRef emit_scratch(struct emitter *emitter, uint64_t bytes)
{
    LLVMValueRef memory = emit_offset(emitter, emitter->frame, emitter->frame_used);
    emitter->frame_used += ROUND_UP(bytes, sizeof(uint64_t));
    if (emitter->frame_used > emitter->frame_size)
        emitter->frame_size = emitter->frame_used;
    return memory;
}

LLVMValueRef emit_buffer(struct emitter *emitter)
{
    return emit_scratch(emitter, string_buffer_size(emitter->module->settings.string_limit));
}

void emit_clear_string(struct emitter *emitter, LLVMValueRef buffer)
{
    LLVMBuildStore(emitter->builder, emit_number(emitter, 0), buffer);
    LLVMBuildStore(emitter->builder, emit_number(emitter, 0),
                   emit_offset(emitter, buffer, offsetof(struct string, bytes)));
}

LLVMValueRef emit_is_true(struct emitter *emitter, LLVMValueRef word)
{
    return LLVMBuildICmp(emitter->builder, LLVMIntNE, word, emit_number(emitter, 0), "");
}

LLVMValueRef emit_word_of(struct emitter *emitter, LLVMValueRef truth)
{
    return LLVMBuildZExt(emitter->builder, truth, emitter->module->word, "");
}

LLVMBasicBlockRef emit_new_block(struct emitter *emitter, const char *name)
{
    return LLVMAppendBasicBlockInContext(emitter->module->llvm, emitter->function, name);
}

void emit_enter(struct emitter *emitter, LLVMBasicBlockRef block)
{
    LLVMBasicBlockRef current = LLVMGetInsertBlock(emitter->builder);
    if (!LLVMGetBasicBlockTerminator(current))
        LLVMBuildBr(emitter->builder, block);
    LLVMMoveBasicBlockAfter(block, current);
    LLVMPositionBuilderAtEnd(emitter->builder, block);
}

void emit_jump(struct emitter *emitter, LLVMBasicBlockRef block)
{
    LLVMBuildBr(emitter->builder, block);
    emit_enter(emitter, emit_new_block(emitter, "unreached"));
}

void emit_require(struct emitter *emitter, LLVMValueRef word, LLVMBasicBlockRef otherwise)
{
    LLVMBasicBlockRef next = emit_new_block(emitter, "");
    LLVMBuildCondBr(emitter->builder, emit_is_true(emitter, word), next, otherwise);
    emit_enter(emitter, next);
}

LLVMValueRef emit_call(struct emitter *emitter, LLVMValueRef function, LLVMValueRef *arguments, size_t count)
{
    return LLVMBuildCall2(emitter->builder, LLVMGlobalGetValueType(function), function, arguments,
                          (unsigned)count, "");
}

LLVMValueRef emit_call_in_image(struct emitter *emitter, bool of_programs, LLVMValueRef function,
                                LLVMValueRef *arguments, size_t count)
{
    if (!of_programs || module_runs_events(emitter->module))
        return emit_call(emitter, function, arguments, count);
    LLVMValueRef shift = emit_load(
        emitter, emit_offset(emitter, emitter->context, offsetof(struct control_context, programs_shift)));
    LLVMValueRef copy = LLVMBuildGEP2(emitter->builder, LLVMInt8TypeInContext(emitter->module->llvm),
                                      function, &shift, 1, "");
    return LLVMBuildCall2(emitter->builder, LLVMGlobalGetValueType(function), copy, arguments,
                          (unsigned)count, "");
}

LLVMValueRef emit_core_call(struct emitter *emitter, bool on_programs, const char *name,
                            LLVMValueRef *arguments, size_t count)
{
    LLVMValueRef function = module_core_function(emitter->module, name);
    return emit_call_in_image(emitter, on_programs, function, arguments, count);
}

uint64_t build_location(struct build *build, const struct span *span)
{
    const struct span *in_script = span_in_script(span);
    const char *text = span_describe(build->arena, in_script ? in_script : span);
    uint64_t *number = map_get(&build->location_numbers, text);
    if (!number) {
        number = arena_new(build->arena, uint64_t);
        *number = build->bundle->locations.count;
        vector_push(build->arena, &build->bundle->locations, text);
        map_put(build->arena, &build->location_numbers, text, number);
    }
    return *number;
}

/* An alias's statements stand for the probe that uses them. NULL if the place is not the script's. */
static const struct span *place_to_blame(const struct emitter *emitter, const struct span *span)
{
    if (!span || span_in_script(span))
        return span;
    return emitter->routine->binding ? &emitter->routine->span : NULL;
}

void emit_location(struct emitter *emitter, const struct span *span)
{
    LLVMBuildStore(emitter->builder, emit_number(emitter, (int64_t)build_location(emitter->build, span)),
                   HIT_FIELD(emitter, location));
}

void emit_locate(struct emitter *emitter, const struct span *span)
{
    span = place_to_blame(emitter, span);
    if (span)
        emit_location(emitter, span);
}

void emit_fail_if(struct emitter *emitter, LLVMValueRef failed, const struct span *span)
{
    LLVMContextRef llvm = emitter->module->llvm;
    LLVMBasicBlockRef next = emit_new_block(emitter, "");
    LLVMBasicBlockRef blame = place_to_blame(emitter, span) ? emit_new_block(emitter, "blame") : NULL;
    LLVMValueRef branch = LLVMBuildCondBr(emitter->builder, failed, blame ? blame : emitter->on_error, next);
    LLVMMetadataRef weights[] = {
        LLVMMDStringInContext2(llvm, "branch_weights", strlen("branch_weights")),
        LLVMValueAsMetadata(LLVMConstInt(LLVMInt32TypeInContext(llvm), 1, false)),
        LLVMValueAsMetadata(LLVMConstInt(LLVMInt32TypeInContext(llvm), 2000, false))};
    LLVMSetMetadata(branch, LLVMGetMDKindIDInContext(llvm, "prof", strlen("prof")),
                    LLVMMetadataAsValue(llvm, LLVMMDNodeInContext2(llvm, weights, COUNT_OF(weights))));
    if (blame) {
        emit_enter(emitter, blame);
        emit_locate(emitter, span);
        LLVMBuildBr(emitter->builder, emitter->on_error);
    }
    emit_enter(emitter, next);
}

LLVMValueRef emit_checked(struct emitter *emitter, const struct span *span, LLVMValueRef result)
{
    emit_fail_if(emitter, emit_is_true(emitter, emit_load(emitter, HIT_FIELD(emitter, failure))), span);
    return result;
}
