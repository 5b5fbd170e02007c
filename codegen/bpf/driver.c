/* In a program, each call of a function becomes: push its frame, run its first step, and if that did not
 * finish it, let bpf_loop run the rest. All such calls pass the context first, and ignore the result. */
#include <linux/bpf.h>

#include "abi/kernel.h"
#include "codegen/bpf/bpf.h"

enum {
    MOST_HELPER_ARGUMENTS = 5,
    MOST_TURNS = 1 << 23,
    /* A first step up to this size is copied into the program, which saves most hits their only call. */
    LONGEST_INLINED_STEP = 1000,
};

struct reach {
    const struct steps *steps;
    bool *reached; /* per step */
};

static void mark_callees(const struct reach *reach, const struct step *step)
{
    vector_each(callee, &step->callees) {
        bool *mark = &reach->reached[*callee - reach->steps->all.items];
        if (!*mark) {
            *mark = true;
            mark_callees(reach, *callee);
        }
    }
}

static bool *reached_from(const struct steps *steps, const struct step *step)
{
    struct reach reach = {steps, arena_array(steps->module->build->arena, bool, steps->all.count)};
    mark_callees(&reach, step);
    return reach.reached;
}

static LLVMValueRef call_step(const struct module *module, const struct step *step, LLVMValueRef frame)
{
    return LLVMBuildCall2(module->builder, LLVMGlobalGetValueType(step->function), step->function, &frame, 1,
                          "");
}

/* A program shares two words of its stack with its callback: the current frame, and what the kernel passed.
 */
static LLVMValueRef program_word(const struct module *module, LLVMValueRef current)
{
    LLVMValueRef second = word(module, 1);
    return LLVMBuildGEP2(module->builder, module->word, current, &second, 1, "");
}

static LLVMValueRef call_marker(const struct module *module, const char *name, LLVMValueRef argument)
{
    LLVMTypeRef type = LLVMTypeOf(argument);
    type = LLVMFunctionType(type, &type, 1, false);
    LLVMValueRef marker = LLVMGetNamedFunction(module->ir, name);
    return LLVMBuildCall2(module->builder, type, marker ? marker : LLVMAddFunction(module->ir, name, type),
                          &argument, 1, "");
}

LLVMValueRef bpf_call_helper(const struct module *module, unsigned number, LLVMValueRef *arguments,
                             unsigned count)
{
    LLVMTypeRef types[MOST_HELPER_ARGUMENTS];
    for (unsigned i = 0; i < count; i++)
        types[i] = LLVMTypeOf(arguments[i]);
    return LLVMBuildCall2(module->builder, LLVMFunctionType(module->word, types, count, false),
                          LLVMConstIntToPtr(word(module, number), module->pointer), arguments, count, "");
}

/* See bpf_await_stack(). */
static void fetch_stack(const struct module *module, LLVMValueRef current, LLVMValueRef frame)
{
    LLVMBuilderRef builder = module->builder;
    LLVMValueRef size = bpf_frame_word(module, frame, FRAME_ARGUMENTS + 1);
    LLVMValueRef into =
        LLVMBuildLoad2(builder, module->pointer, bpf_frame_word(module, frame, FRAME_ARGUMENTS), "");
    LLVMValueRef values[] = {
        LLVMBuildLoad2(builder, module->pointer, program_word(module, current), ""),
        call_marker(module, "bpf_real", into),
        call_marker(module, "bpf_bounded", LLVMBuildLoad2(builder, module->word, size, "")), word(module, 0)};
    LLVMBuildStore(builder, bpf_call_helper(module, BPF_FUNC_get_stack, values, COUNT_OF(values)), size);
}

/* Runs one step of whichever function the current frame belongs to. Returning 1 ends the loop. */
static LLVMValueRef build_callback(const struct steps *steps, const struct step *root)
{
    struct module *module = steps->module;
    const char *name =
        arena_printf(module->build->arena, BPF_CALLBACK_PREFIX ".%td", root - steps->all.items);
    LLVMValueRef callback = LLVMGetNamedFunction(module->ir, name);
    if (callback)
        return callback;
    LLVMTypeRef parameters[] = {module->word, module->pointer};
    callback = module_add_function(module, name, LLVMFunctionType(module->word, parameters, 2, false),
                                   LLVMExternalLinkage);
    LLVMValueRef current = LLVMGetParam(callback, 1);
    LLVMBasicBlockRef entry = LLVMAppendBasicBlockInContext(module->llvm, callback, "");
    LLVMBasicBlockRef lost = LLVMAppendBasicBlockInContext(module->llvm, callback, "lost");
    LLVMPositionBuilderAtEnd(module->builder, lost);
    LLVMBuildRet(module->builder, word(module, 1));
    LLVMPositionBuilderAtEnd(module->builder, entry);
    LLVMValueRef frame = LLVMBuildLoad2(module->builder, module->word, current, "");
    LLVMValueRef function =
        LLVMBuildLoad2(module->builder, module->word, bpf_frame_word(module, frame, FRAME_FUNCTION), "");
    LLVMValueRef choice = LLVMBuildSwitch(module->builder, function, lost, 0);

    const bool *reached = reached_from(steps, root);
    for (size_t i = 0; i < steps->all.count; i++) {
        if (!reached[i] && &steps->all.items[i] != root)
            continue;
        LLVMBasicBlockRef block = LLVMAppendBasicBlockInContext(module->llvm, callback, "");
        LLVMAddCase(choice, word(module, i), block);
        LLVMPositionBuilderAtEnd(module->builder, block);
        if (steps->all.items[i].original == LLVMGetNamedFunction(module->ir, "bpf_await_stack"))
            fetch_stack(module, current, frame);
        LLVMValueRef next = call_step(module, &steps->all.items[i], frame);
        LLVMBuildStore(module->builder, next, current);
        LLVMValueRef is_done = LLVMBuildICmp(module->builder, LLVMIntEQ, next, word(module, 0), "");
        LLVMBuildRet(module->builder, LLVMBuildZExt(module->builder, is_done, module->word, ""));
    }
    return callback;
}

/* A function with the type of the original, to be inlined in its place. */
static LLVMValueRef build_runner(const struct steps *steps, const struct step *root)
{
    struct module *module = steps->module;
    LLVMValueRef callback = build_callback(steps, root);
    LLVMValueRef runner =
        module_add_function(module, "runner", LLVMGlobalGetValueType(root->original), LLVMInternalLinkage);
    module_add_attribute(module, runner, WHOLE_FUNCTION, "alwaysinline");
    LLVMBasicBlockRef entry = LLVMAppendBasicBlockInContext(module->llvm, runner, "");
    LLVMBasicBlockRef more = LLVMAppendBasicBlockInContext(module->llvm, runner, "more");
    LLVMBasicBlockRef done = LLVMAppendBasicBlockInContext(module->llvm, runner, "done");
    LLVMPositionBuilderAtEnd(module->builder, entry);
    LLVMValueRef current = LLVMBuildAlloca(module->builder, LLVMArrayType2(module->word, 2), "");
    LLVMValueRef arguments[2] = {0};
    LLVMGetParams(runner, arguments);
    LLVMValueRef frame =
        LLVMBuildAdd(module->builder, LLVMBuildPtrToInt(module->builder, arguments[0], module->word, ""),
                     word(module, CONTEXT_BYTES + module->scratch_size), "");
    bpf_push_frame(steps, root, frame, word(module, 0), arguments, LLVMCountParams(runner));
    LLVMValueRef next = call_step(module, root, frame);
    if (module_function_size(root->function) <= LONGEST_INLINED_STEP)
        module_add_call_attribute(module, next, "alwaysinline");
    LLVMBuildStore(module->builder, next, current);
    LLVMBuildCondBr(module->builder, LLVMBuildIsNull(module->builder, next, ""), done, more);

    LLVMPositionBuilderAtEnd(module->builder, more);
    /* Once this is inlined, memory.c puts the program's parameter in the marker's place. */
    LLVMBuildStore(module->builder, call_marker(module, "bpf_program", current),
                   program_word(module, current));
    LLVMValueRef values[] = {word(module, MOST_TURNS), callback, current, word(module, 0)};
    bpf_call_helper(module, BPF_FUNC_loop, values, COUNT_OF(values));
    LLVMBuildBr(module->builder, done);
    LLVMPositionBuilderAtEnd(module->builder, done);
    LLVMBuildRetVoid(module->builder);
    return runner;
}

uint64_t driver_build(struct steps *steps)
{
    struct module *module = steps->module;
    uint64_t size = 0;
    vector_each(step, &steps->all) {
        if (LLVMGetFirstUse(step->original))
            LLVMReplaceAllUsesWith(step->original, build_runner(steps, step));
        bool is_recursive = reached_from(steps, step)[step - steps->all.items];
        size += step->frame_size * (is_recursive ? module->settings.nesting_limit + 2 : 1);
    }
    vector_each(step, &steps->all)
        LLVMDeleteFunction(step->original);
    return size;
}
