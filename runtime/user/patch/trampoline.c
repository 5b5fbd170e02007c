/* Moves the covered instructions of each function, with the code of each site in front of its instruction. */
#include "runtime/user/patch/trampoline.h"

#include <string.h>

#include "runtime/user/patch/site_code.h"
#include "runtime/user/patch/window.h"

enum {
    TRAMPOLINE_ALIGNMENT = 32
};

struct moved_branch {
    size_t handle;
    const struct instruction *target;
};

struct mover {
    const struct site_writer *writer;
    const struct function_flow *function;
    uint64_t *new_addresses; /* per instruction */
    VECTOR(struct moved_branch) branches;
};

/* The target of a branch, if it has moved and left no jump behind. */
static const struct instruction *moved_target(const struct function_flow *function,
                                              const struct instruction *branch)
{
    const struct instruction *target =
        flow_is_direct_branch(branch) ? flow_instruction_at(function, branch->target) : NULL;
    return target && target->cover == COVER_INSIDE ? target : NULL;
}

static uint64_t new_address(const struct mover *mover, const struct instruction *instruction)
{
    return mover->new_addresses[instruction - mover->function->instructions.items];
}

/* The callee returns to the original code, so that unwinders know where they are. */
static void emulate_call(struct assembler *assembler, uint64_t return_address, uint64_t target)
{
    ASM(assembler, PUSH, asm_immediate((int32_t)return_address));
    ASM(assembler, MOV, asm_memory(ZYDIS_REGISTER_RSP, sizeof(int32_t), sizeof(int32_t)),
        asm_immediate((int32_t)(return_address >> 32)));
    asm_branch(assembler, ZYDIS_MNEMONIC_JMP, target);
}

static void move_instruction(struct mover *mover, const struct instruction *instruction)
{
    struct assembler *assembler = mover->writer->assembler;
    uint64_t bias = mover->writer->placement->bias;
    if (flow_is_direct_branch(instruction)) {
        struct moved_branch branch = {
            asm_branch(assembler, instruction->mnemonic, bias + instruction->target),
            moved_target(mover->function, instruction)};
        if (branch.target)
            vector_push(mover->writer->arena, &mover->branches, branch);
    } else if (instruction->kind == INSTRUCTION_CALL) {
        emulate_call(assembler, bias + instruction->address + instruction->length,
                     bias + instruction->target);
    } else if (instruction->kind != INSTRUCTION_PADDING && instruction->mnemonic != ZYDIS_MNEMONIC_NOP) {
        size_t start = assembler->code.length;
        buffer_append(&assembler->code, instruction->bytes, instruction->length);
        if (instruction->field_size)
            asm_set_distance(assembler, start + instruction->field, assembler->code.length,
                             bias + instruction->target);
    }
}

static void add_patch(const struct site_writer *writer, struct assembler *replacement)
{
    struct patch patch = {.address = replacement->origin, .size = (uint8_t)replacement->code.length};
    size_t available;
    const uint8_t *before =
        elf_file_bytes_at(writer->plan->file, patch.address - writer->placement->bias, &available);
    writer->assembler->failed |= replacement->failed || available < patch.size;
    if (!writer->assembler->failed) {
        memcpy(patch.before, before, patch.size);
        memcpy(patch.after, replacement->code.bytes, patch.size);
        vector_push(writer->arena, &writer->trampolines->patches, patch);
    }
    buffer_free(&replacement->code);
}

static void patch_window(const struct site_writer *writer, uint64_t window, uint64_t trampoline)
{
    uint64_t bias = writer->placement->bias;
    struct assembler jump = {.origin = bias + window};
    vector_each(hop, &writer->plan->hops) {
        if (hop->window != window)
            continue;
        struct assembler short_jump = {.origin = bias + window};
        ASM(&short_jump, JMP, asm_immediate((int64_t)(hop->island - window - SHORT_JUMP_LENGTH)));
        short_jump.failed |= short_jump.code.length != SHORT_JUMP_LENGTH;
        add_patch(writer, &short_jump);
        jump.origin = bias + hop->island;
    }
    asm_branch(&jump, ZYDIS_MNEMONIC_JMP, trampoline);
    add_patch(writer, &jump);
}

static void patch_function(const struct mover *mover)
{
    vector_each(instruction, &mover->function->instructions) {
        const struct instruction *target =
            instruction->cover ? NULL : moved_target(mover->function, instruction);
        if (instruction->cover == COVER_START) {
            patch_window(mover->writer, instruction->address, new_address(mover, instruction));
        } else if (target) {
            struct assembler replacement = {.origin = mover->writer->placement->bias + instruction->address +
                                                      instruction->field};
            buffer_extend(&replacement.code, sizeof(int32_t));
            asm_aim(&replacement, sizeof(int32_t), new_address(mover, target));
            add_patch(mover->writer, &replacement);
        }
    }
}

static void move_function(const struct site_writer *writer, const struct function_flow *function)
{
    struct assembler *assembler = writer->assembler;
    size_t count = function->instructions.count;
    struct mover mover = {writer, function, arena_array(writer->arena, uint64_t, count), {0}};
    for (size_t i = 0; i < count; i++) {
        const struct instruction *instruction = &function->instructions.items[i];
        if (!instruction->cover)
            continue;
        if (instruction->cover == COVER_START)
            buffer_align(&assembler->code, TRAMPOLINE_ALIGNMENT);
        mover.new_addresses[i] = asm_here(assembler);
        vector_each(site, &writer->plan->sites)
            if (site->address == instruction->address)
                site_code_emit(writer, site);
        move_instruction(&mover, instruction);
        if (i + 1 == count || instruction[1].cover != COVER_INSIDE)
            asm_branch(assembler, ZYDIS_MNEMONIC_JMP,
                       writer->placement->bias + instruction->address + instruction->length);
    }
    vector_each(branch, &mover.branches)
        asm_aim(assembler, branch->handle, new_address(&mover, branch->target));
    patch_function(&mover);
}

bool trampolines_build(struct arena *arena, const struct file_plan *plan, const struct placement *placement,
                       struct trampolines *trampolines)
{
    struct assembler assembler = {.origin = placement->address};
    struct site_writer writer = {arena, &assembler, plan, placement, trampolines};
    *trampolines = (struct trampolines){.address = placement->address};
    vector_each(function, &plan->functions)
        move_function(&writer, *function);
    trampolines->size = ROUND_UP(assembler.code.length, PAGE_BYTES);
    trampolines->code.size = assembler.code.length;
    trampolines->code.bytes = buffer_finish(&assembler.code, arena);
    return !assembler.failed;
}
