#include <stdlib.h>
#include <string.h>

#include "codegen/bpf/bpf.h"

/* In a longer step, variables stay in the frame, because the registers would spill past BPF's 512 bytes of
 * stack. */
enum {
    MOST_INSTRUCTIONS_IN_REGISTERS = 2500
};

enum visit {
    UNSEEN,
    OPEN,
    DONE,
};

struct block {
    LLVMBasicBlockRef llvm;
    VECTOR(struct block *) predecessors;
    enum visit visit;
    uint64_t resume;                  /* its number as a place to go on at, or 0 */
    LLVMValueRef last_store, reached; /* the variable for which these were last found to hold */
};

struct edge {
    struct block *from, *to;
    unsigned successor;
};

struct cutter {
    struct steps *steps;
    struct module *module;
    struct arena *arena;
    struct step *step;
    VECTOR(struct block) blocks; /* sorted by `llvm` */
    VECTOR(struct edge) back_edges;
    VECTOR(LLVMValueRef) calls;
    size_t instruction_count;
    LLVMValueRef frame, dispatch;
};

static bool is_program(LLVMValueRef function)
{
    return LLVMGetStringAttributeAtIndex(function, WHOLE_FUNCTION, PROGRAM_ATTRIBUTE,
                                         strlen(PROGRAM_ATTRIBUTE));
}

LLVMValueRef bpf_callee(LLVMValueRef instruction)
{
    LLVMValueRef callee =
        LLVMIsACallInst(instruction) ? LLVMIsAFunction(LLVMGetCalledValue(instruction)) : NULL;
    return callee && !LLVMIsDeclaration(callee) ? callee : NULL;
}

static struct step *find_step(const struct steps *steps, LLVMValueRef original)
{
    vector_each(step, &steps->all)
        if (step->original == original)
            return step;
    return NULL;
}

LLVMValueRef bpf_frame_word(const struct module *module, LLVMValueRef frame, uint64_t index)
{
    LLVMValueRef position = word(module, index);
    return LLVMBuildGEP2(module->builder, module->word,
                         LLVMBuildIntToPtr(module->builder, frame, module->pointer, ""), &position, 1, "");
}

void bpf_push_frame(const struct steps *steps, const struct step *step, LLVMValueRef frame,
                    LLVMValueRef caller, const LLVMValueRef *arguments, unsigned count)
{
    const struct module *module = steps->module;
    LLVMBuildStore(module->builder, word(module, (uint64_t)(step - steps->all.items)),
                   bpf_frame_word(module, frame, FRAME_FUNCTION));
    LLVMBuildStore(module->builder, caller, bpf_frame_word(module, frame, FRAME_CALLER));
    for (unsigned i = 0; i < count; i++)
        LLVMBuildStore(module->builder, arguments[i], bpf_frame_word(module, frame, FRAME_ARGUMENTS + i));
    /* Last, so that an inlined step is seen to start from its beginning. */
    LLVMBuildStore(module->builder, word(module, 0), bpf_frame_word(module, frame, FRAME_RESUME));
}

/* Moves `first` and what follows it to a new block, and joins the two by a branch. There are no phis to mend.
 */
static LLVMBasicBlockRef split_before(const struct module *module, LLVMValueRef first)
{
    LLVMBasicBlockRef head = LLVMGetInstructionParent(first);
    LLVMBasicBlockRef tail = LLVMAppendBasicBlockInContext(module->llvm, LLVMGetBasicBlockParent(head), "");
    LLVMPositionBuilderAtEnd(module->builder, tail);
    for (LLVMValueRef next; first; first = next) {
        next = LLVMGetNextInstruction(first);
        LLVMInstructionRemoveFromParent(first);
        LLVMInsertIntoBuilder(module->builder, first);
    }
    LLVMPositionBuilderAtEnd(module->builder, head);
    LLVMBuildBr(module->builder, tail);
    return tail;
}

static void find_calls(struct cutter *cutter, LLVMValueRef function)
{
    cutter->calls.count = cutter->instruction_count = 0;
    each_block(block, function) {
        each_instruction(instruction, block) {
            cutter->instruction_count++;
            if (bpf_callee(instruction))
                vector_push(cutter->arena, &cutter->calls, instruction);
        }
    }
}

static int compare_blocks(const void *left, const void *right)
{
    uintptr_t a = (uintptr_t)((const struct block *)left)->llvm;
    uintptr_t b = (uintptr_t)((const struct block *)right)->llvm;
    return (a > b) - (a < b);
}

static struct block *block_of(const struct cutter *cutter, LLVMBasicBlockRef llvm)
{
    return bsearch(&(struct block){.llvm = llvm}, cutter->blocks.items, cutter->blocks.count,
                   sizeof(struct block), compare_blocks);
}

/* A depth-first walk. Without the edges that lead back to an open block, the graph has no cycle. */
static void find_edges(struct cutter *cutter, LLVMBasicBlockRef entry)
{
    VECTOR(struct edge) path = {0};
    vector_push(cutter->arena, &path, (struct edge){.from = block_of(cutter, entry)});
    while (path.count) {
        struct edge edge = vector_last(&path);
        LLVMValueRef terminator = LLVMGetBasicBlockTerminator(edge.from->llvm);
        if (vector_last(&path).successor++ == LLVMGetNumSuccessors(terminator)) {
            edge.from->visit = DONE;
            path.count--;
            continue;
        }
        edge.to = block_of(cutter, LLVMGetSuccessor(terminator, edge.successor));
        vector_push(cutter->arena, &edge.to->predecessors, edge.from);
        if (edge.to->visit == OPEN) {
            vector_push(cutter->arena, &cutter->back_edges, edge);
        } else if (edge.to->visit == UNSEEN) {
            edge.to->visit = OPEN;
            vector_push(cutter->arena, &path, (struct edge){.from = edge.to});
        }
    }
}

static uint64_t resume_at(struct cutter *cutter, struct block *block)
{
    if (!block->resume) {
        block->resume = LLVMGetNumSuccessors(cutter->dispatch);
        LLVMAddCase(cutter->dispatch, word(cutter->module, block->resume), block->llvm);
    }
    return block->resume;
}

static bool is_stored_earlier_in_block(LLVMValueRef load, LLVMValueRef variable)
{
    for (LLVMValueRef earlier = load; (earlier = LLVMGetPreviousInstruction(earlier));)
        if (LLVMIsAStoreInst(earlier) && LLVMGetOperand(earlier, 1) == variable)
            return true;
    return false;
}

/* Whether the variable's address is taken, or some load can see a value from before a resumption. */
static bool needs_frame(const struct cutter *cutter, LLVMValueRef variable)
{
    VECTOR(struct block *) pending = {0};
    for (LLVMUseRef use = LLVMGetFirstUse(variable); use; use = LLVMGetNextUse(use)) {
        LLVMValueRef user = LLVMGetUser(use);
        struct block *block = block_of(cutter, LLVMGetInstructionParent(user));
        bool is_store = LLVMIsAStoreInst(user) && LLVMGetOperand(user, 0) != variable;
        if ((!is_store && !LLVMIsALoadInst(user)) ||
            LLVMTypeOf(is_store ? LLVMGetOperand(user, 0) : user) != LLVMGetAllocatedType(variable))
            return true;
        if (is_store)
            block->last_store = variable;
        else if (!is_stored_earlier_in_block(user, variable))
            vector_push(cutter->arena, &pending, block);
    }
    while (pending.count) {
        struct block *block = pending.items[--pending.count];
        if (block->resume)
            return true;
        if (block->reached == variable)
            continue;
        block->reached = variable;
        vector_each(predecessor, &block->predecessors)
            if ((*predecessor)->last_store != variable)
                vector_push(cutter->arena, &pending, *predecessor);
    }
    return false;
}

static void place_variables(struct cutter *cutter, LLVMBasicBlockRef old_entry)
{
    struct module *module = cutter->module;
    LLVMTargetDataRef layout = LLVMGetModuleDataLayout(module->ir);
    uint64_t words = FRAME_ARGUMENTS + LLVMCountParams(cutter->step->original);
    each_instruction(variable, old_entry) {
        if (!LLVMIsAAllocaInst(variable))
            continue;
        LLVMPositionBuilderBefore(module->builder, cutter->dispatch);
        if (cutter->instruction_count <= MOST_INSTRUCTIONS_IN_REGISTERS && !needs_frame(cutter, variable)) {
            LLVMInstructionRemoveFromParent(variable);
            LLVMInsertIntoBuilder(module->builder, variable);
            continue;
        }
        LLVMReplaceAllUsesWith(variable, bpf_frame_word(module, cutter->frame, words));
        words += (LLVMABISizeOfType(layout, LLVMGetAllocatedType(variable)) + 7) / 8;
        LLVMInstructionEraseFromParent(variable);
    }
    cutter->step->frame_size = words * sizeof(uint64_t);
}

static void load_arguments(const struct cutter *cutter)
{
    const struct module *module = cutter->module;
    for (unsigned i = 0; i < LLVMCountParams(cutter->step->original); i++) {
        LLVMValueRef parameter = LLVMGetParam(cutter->step->original, i);
        /* The first is the context, as a rule. One register is well spent on that. */
        if (!i && cutter->instruction_count <= MOST_INSTRUCTIONS_IN_REGISTERS) {
            LLVMPositionBuilderBefore(module->builder, cutter->dispatch);
            LLVMReplaceAllUsesWith(
                parameter, LLVMBuildLoad2(module->builder, LLVMTypeOf(parameter),
                                          bpf_frame_word(module, cutter->frame, FRAME_ARGUMENTS), ""));
        }
        for (LLVMUseRef use; (use = LLVMGetFirstUse(parameter));) {
            LLVMValueRef user = LLVMGetUser(use);
            LLVMPositionBuilderBefore(module->builder, user);
            LLVMValueRef value =
                LLVMBuildLoad2(module->builder, LLVMTypeOf(parameter),
                               bpf_frame_word(module, cutter->frame, FRAME_ARGUMENTS + i), "");
            for (unsigned j = 0; j < (unsigned)LLVMGetNumOperands(user); j++)
                if (LLVMGetOperand(user, j) == parameter)
                    LLVMSetOperand(user, j, value);
        }
    }
}

static void suspend(struct cutter *cutter, struct block *resume, LLVMValueRef next_frame)
{
    const struct module *module = cutter->module;
    LLVMBuildStore(module->builder, word(module, resume->resume),
                   bpf_frame_word(module, cutter->frame, FRAME_RESUME));
    LLVMBuildRet(module->builder, next_frame);
}

static void cut_back_edges(struct cutter *cutter)
{
    vector_each(edge, &cutter->back_edges) {
        LLVMBasicBlockRef pause =
            LLVMAppendBasicBlockInContext(cutter->module->llvm, cutter->step->function, "again");
        LLVMSetSuccessor(LLVMGetBasicBlockTerminator(edge->from->llvm), edge->successor, pause);
        LLVMPositionBuilderAtEnd(cutter->module->builder, pause);
        suspend(cutter, edge->to, cutter->frame);
    }
}

static LLVMValueRef callee_frame(const struct cutter *cutter)
{
    return LLVMBuildAdd(cutter->module->builder, cutter->frame,
                        word(cutter->module, cutter->step->frame_size), "");
}

/* The call is the first instruction of its block, and the block before it has only loads of its arguments. */
static void cut_call(struct cutter *cutter, LLVMValueRef call)
{
    const struct module *module = cutter->module;
    struct block *after = block_of(cutter, LLVMGetInstructionParent(call));
    if (after->predecessors.count) {
        LLVMBasicBlockRef before = after->predecessors.items[0]->llvm;
        struct step *callee = find_step(cutter->steps, LLVMGetCalledValue(call));
        unsigned count = LLVMGetNumArgOperands(call);
        LLVMValueRef *arguments = arena_array(cutter->arena, LLVMValueRef, count);
        for (unsigned i = 0; i < count; i++)
            arguments[i] = LLVMGetOperand(call, i);
        vector_push(module->build->arena, &cutter->step->callees, callee);
        LLVMInstructionEraseFromParent(LLVMGetBasicBlockTerminator(before));
        LLVMPositionBuilderAtEnd(module->builder, before);
        LLVMValueRef frame = callee_frame(cutter);
        bpf_push_frame(cutter->steps, callee, frame, cutter->frame, arguments, count);
        suspend(cutter, after, frame);
    }
    LLVMPositionBuilderBefore(module->builder, call);
    if (LLVMGetFirstUse(call))
        LLVMReplaceAllUsesWith(
            call, LLVMBuildLoad2(module->builder, LLVMTypeOf(call),
                                 bpf_frame_word(module, callee_frame(cutter), FRAME_RESULT), ""));
    LLVMInstructionEraseFromParent(call);
}

static void cut_returns(const struct cutter *cutter)
{
    const struct module *module = cutter->module;
    vector_each(block, &cutter->blocks) {
        LLVMValueRef terminator = LLVMGetBasicBlockTerminator(block->llvm);
        if (!LLVMIsAReturnInst(terminator) && !LLVMIsAUnreachableInst(terminator))
            continue;
        LLVMPositionBuilderBefore(module->builder, terminator);
        if (LLVMGetNumOperands(terminator))
            LLVMBuildStore(module->builder, LLVMGetOperand(terminator, 0),
                           bpf_frame_word(module, cutter->frame, FRAME_RESULT));
        LLVMBuildRet(module->builder,
                     LLVMBuildLoad2(module->builder, module->word,
                                    bpf_frame_word(module, cutter->frame, FRAME_CALLER), ""));
        LLVMInstructionEraseFromParent(terminator);
    }
}

static void cut_function(struct cutter *cutter)
{
    const struct module *module = cutter->module;
    struct step *step = cutter->step;
    find_calls(cutter, step->original);
    vector_each(call, &cutter->calls)
        split_before(module, *call);

    LLVMBasicBlockRef old_entry = LLVMGetFirstBasicBlock(step->original);
    LLVMPositionBuilderAtEnd(module->builder,
                             LLVMAppendBasicBlockInContext(module->llvm, step->function, "resume"));
    cutter->frame = LLVMGetParam(step->function, 0);
    LLVMValueRef place = LLVMBuildLoad2(module->builder, module->word,
                                        bpf_frame_word(module, cutter->frame, FRAME_RESUME), "");
    cutter->dispatch = LLVMBuildSwitch(module->builder, place, old_entry, 0);
    for (LLVMBasicBlockRef block; (block = LLVMGetFirstBasicBlock(step->original));) {
        LLVMRemoveBasicBlockFromParent(block);
        LLVMAppendExistingBasicBlock(step->function, block);
        vector_push(cutter->arena, &cutter->blocks, (struct block){.llvm = block});
    }
    /* Other steps have yet to recognise their calls of it as calls of something with a body. */
    LLVMPositionBuilderAtEnd(module->builder,
                             LLVMAppendBasicBlockInContext(module->llvm, step->original, ""));
    LLVMBuildUnreachable(module->builder);
    if (!cutter->blocks.items)
        return;
    qsort(cutter->blocks.items, cutter->blocks.count, sizeof(struct block), compare_blocks);

    find_edges(cutter, old_entry);
    vector_each(edge, &cutter->back_edges)
        resume_at(cutter, edge->to);
    vector_each(call, &cutter->calls)
        resume_at(cutter, block_of(cutter, LLVMGetInstructionParent(*call)));
    place_variables(cutter, old_entry);
    cut_returns(cutter);
    cut_back_edges(cutter);
    vector_each(call, &cutter->calls)
        cut_call(cutter, *call);
    load_arguments(cutter);
}

static void drop_hints(LLVMValueRef function)
{
    each_block(block, function) {
        each_instruction(instruction, block) {
            size_t length;
            const char *name = LLVMIsAIntrinsicInst(instruction)
                                   ? LLVMGetValueName2(LLVMGetCalledValue(instruction), &length)
                                   : "";
            if (strstr(name, "llvm.lifetime") || strstr(name, "llvm.assume") ||
                strstr(name, "llvm.experimental.noalias"))
                LLVMInstructionEraseFromParent(instruction);
        }
    }
}

/* LLVM's reg2mem puts every value that leaves its block into a variable. So once each call starts a block of
 * its own, only variables cross the places where a step can end. */
bool steps_make(struct steps *steps, LLVMTargetMachineRef machine, struct problem *problem)
{
    struct module *module = steps->module;
    struct arena scratch = {0};
    each_function(function, module->ir) {
        drop_hints(function);
        if (!LLVMIsDeclaration(function) && !is_program(function))
            vector_push(module->build->arena, &steps->all, (struct step){.original = function});
    }
    if (!machine_run_passes(module, machine, "function(simplifycfg,reg2mem)", problem))
        return false;
    vector_each(step, &steps->all) {
        struct cutter cutter = {.arena = &scratch};
        find_calls(&cutter, step->original);
        vector_each(call, &cutter.calls)
            split_before(module, *call);
    }
    bool ok = machine_run_passes(module, machine, "function(reg2mem)", problem);

    LLVMTypeRef type = LLVMFunctionType(module->word, &module->word, 1, false);
    vector_each(step, &steps->all) {
        size_t length;
        const char *name = arena_printf(&scratch, "step.%s", LLVMGetValueName2(step->original, &length));
        step->function = module_add_function(module, name, type, LLVMExternalLinkage);
        cut_function(&(struct cutter){.steps = steps, .module = module, .arena = &scratch, .step = step});
    }
    arena_free(&scratch);
    return ok;
}
