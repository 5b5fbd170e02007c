#include "arch/patch/trampoline.h"

#include <string.h>

#include "arch/x86_64/patch/overlap.h"
#include "arch/x86_64/patch/return_stub.h"
#include "arch/x86_64/patch/site_code.h"
#include "arch/x86_64/patch/window.h"
#include "support/system/page.h"

enum {
    TRAMPOLINE_ALIGNMENT = 16,
    /* These bits of the ModRM byte choose among the instructions that share the opcode of an indirect call.
     */
    OPERATION_BITS = 7 << 3,
    OPERATION_JUMP = 4 << 3,
    OPERATION_PUSH = 6 << 3,
};

/* Just inside the 2 GiB that a jump can span. */
const uint64_t TRAMPOLINE_REACH = UINT64_C(2000) << 20;
const uint64_t TRAMPOLINE_RELAYED_REACH = UINT64_C(2000) << 20;

/* A distance that is to reach the copy of an instruction, once that is known. */
struct reference {
    size_t handle;
    const struct move *target;
};

struct mover {
    struct site_writer *writer;
    struct assembler *assembler;
    const move_list *moves;
    uint64_t bias;
    uint64_t *copies; /* per move */
    VECTOR(struct reference) references;
    const struct planned_site *next_site;
};

static uint64_t copy_of(const struct mover *mover, const struct move *move)
{
    return mover->copies[move - mover->moves->items];
}

static void add_counterpart(const struct mover *mover, counterpart_list *counterparts, uint64_t from,
                            uint64_t to)
{
    vector_push(mover->writer->arena, counterparts, (struct counterpart){from, to});
}

static void note_way_out(const struct mover *mover, uint64_t original)
{
    add_counterpart(mover, &mover->writer->trampolines->outward, asm_here(mover->assembler),
                    mover->bias + original);
}

static void emit_branch(struct mover *mover, ZydisMnemonic mnemonic, uint64_t target)
{
    struct reference reference = {asm_branch(mover->assembler, mnemonic, mover->bias + target),
                                  room_find(mover->moves, target)};
    if (reference.target)
        vector_push(mover->writer->arena, &mover->references, reference);
}

/* With `operation`, an indirect call or jump becomes another instruction with the same operand. */
static void emit_copy(const struct mover *mover, const struct instruction *instruction, uint8_t operation)
{
    struct assembler *assembler = mover->assembler;
    size_t start = assembler->code.length;
    buffer_append(&assembler->code, instruction->bytes, instruction->length);
    char *operand = assembler->code.bytes + start + instruction->operand_byte;
    if (operation)
        *operand = (char)((*operand & ~OPERATION_BITS) | operation);
    if (instruction->field_size)
        asm_set_distance(assembler, start + instruction->field, assembler->code.length,
                         mover->bias + instruction->target);
}

/* The callee returns to the original code, so that unwinders know where they are. */
static void emulate_call(struct mover *mover, const struct instruction *call)
{
    uint64_t return_address = mover->bias + call->address + call->length;
    ASM(mover->assembler, PUSH, asm_immediate((int32_t)return_address));
    ASM(mover->assembler, MOV, asm_memory(ZYDIS_REGISTER_RSP, sizeof(int32_t), sizeof(int32_t)),
        asm_immediate((int32_t)(return_address >> 32)));
    if (call->operand_byte)
        emit_copy(mover, call, OPERATION_JUMP);
    else
        emit_branch(mover, ZYDIS_MNEMONIC_JMP, call->target);
}

/* The operand depends on %rsp, so it is read before the return address is pushed. */
static void emulate_call_from_stack(const struct mover *mover, const struct instruction *call)
{
    struct assembler *assembler = mover->assembler;
    uint64_t return_address = mover->bias + call->address + call->length;
    emit_copy(mover, call, OPERATION_PUSH);
    ASM(assembler, PUSH, asm_memory(ZYDIS_REGISTER_RSP, 0, WORD));
    ASM(assembler, MOV, asm_memory(ZYDIS_REGISTER_RSP, WORD, sizeof(int32_t)),
        asm_immediate((int32_t)return_address));
    ASM(assembler, MOV, asm_memory(ZYDIS_REGISTER_RSP, WORD + sizeof(int32_t), sizeof(int32_t)),
        asm_immediate((int32_t)(return_address >> 32)));
    asm_emit(assembler, ZYDIS_MNEMONIC_RET, NULL, 0);
}

/* `loop` and `jrcxz` have only a short form, so they branch to a long jump. */
static void emit_short_only_branch(struct mover *mover, const struct instruction *branch)
{
    struct assembler *assembler = mover->assembler;
    buffer_append(&assembler->code, branch->bytes, branch->field);
    buffer_append(&assembler->code, &(uint8_t){JUMP_LENGTH}, 1);
    size_t if_not_taken = asm_branch(assembler, ZYDIS_MNEMONIC_JMP, asm_here(assembler));
    emit_branch(mover, ZYDIS_MNEMONIC_JMP, branch->target);
    asm_aim(assembler, if_not_taken, asm_here(assembler));
}

/* Pushes the jump's target, replaces it if it is one that left no jump behind, and returns to it. */
static void emit_dispatch(struct mover *mover, const struct move *move, const struct instruction *jump)
{
    struct assembler *assembler = mover->assembler;
    struct argument destination = asm_memory(ZYDIS_REGISTER_RSP, 2L * WORD, WORD);
    ASM(assembler, LEA, RSP, asm_memory(ZYDIS_REGISTER_RSP, -RED_ZONE, WORD));
    emit_copy(mover, jump, OPERATION_PUSH);
    site_code_save_flags(assembler);
    vector_each(target, mover->moves) {
        if (target->function != move->function || !(target->flags & MOVE_DISPATCHED))
            continue;
        asm_address(assembler, ZYDIS_REGISTER_RAX, mover->bias + target->address);
        ASM(assembler, CMP, RAX, destination);
        size_t if_other = asm_branch(assembler, ZYDIS_MNEMONIC_JNZ, asm_here(assembler));
        vector_push(
            mover->writer->arena, &mover->references,
            (struct reference){asm_address(assembler, ZYDIS_REGISTER_RAX, asm_here(assembler)), target});
        ASM(assembler, MOV, destination, RAX);
        asm_aim(assembler, if_other, asm_here(assembler));
    }
    site_code_restore_flags(assembler);
    ASM(assembler, RET, asm_immediate(RED_ZONE));
}

static void emit_instruction(struct mover *mover, const struct move *move,
                             const struct instruction *instruction)
{
    if (flow_is_direct_branch(instruction))
        emit_branch(mover, instruction->mnemonic, instruction->target);
    else if (instruction->kind == INSTRUCTION_CALL)
        emulate_call(mover, instruction);
    else if (instruction->mnemonic == ZYDIS_MNEMONIC_CALL)
        emulate_call_from_stack(mover, instruction);
    else if (instruction->field_size == 1)
        emit_short_only_branch(mover, instruction);
    else if (move->flags & MOVE_DISPATCHES)
        emit_dispatch(mover, move, instruction);
    else if (instruction->kind != INSTRUCTION_PADDING)
        emit_copy(mover, instruction, 0);
}

/* `pause` is a nop with a prefix, so one byte turns the one into the other. */
static void emit_brake(const struct mover *mover)
{
    enum {
        OPERAND_SIZE_PREFIX = 0x66
    };
    struct assembler *assembler = mover->assembler;
    struct patch brake = {.address = asm_here(assembler), .size = 1, .before = {OPERAND_SIZE_PREFIX}};
    size_t start = assembler->code.length;
    asm_emit(assembler, ZYDIS_MNEMONIC_PAUSE, NULL, 0);
    if (assembler->failed)
        return;
    brake.after[0] = (uint8_t)assembler->code.bytes[start];
    assembler->code.bytes[start] = OPERAND_SIZE_PREFIX;
    vector_push(mover->writer->arena, &mover->writer->trampolines->brakes, brake);
}

static void emit_move(struct mover *mover, const struct move *move, const struct instruction *instruction)
{
    const struct patch_plan *plan = mover->writer->plan;
    mover->copies[move - mover->moves->items] = asm_here(mover->assembler);
    if (move->flags & MOVE_BRAKES)
        emit_brake(mover);
    if (move->role == MOVE_INSIDE)
        add_counterpart(mover, &mover->writer->trampolines->inward, mover->bias + move->address,
                        asm_here(mover->assembler));
    for (; mover->next_site < plan->sites.items + plan->sites.count &&
           mover->next_site->address == move->address;
         mover->next_site++) {
        note_way_out(mover, move->address);
        site_code_emit(mover->writer, mover->next_site);
    }
    note_way_out(mover, move->address);
    emit_instruction(mover, move, instruction);

    uint64_t next = move->address + instruction->length;
    bool goes_on = !flow_ends_at(instruction) && instruction->mnemonic != ZYDIS_MNEMONIC_CALL;
    if (goes_on && room_find(mover->moves, next))
        return;
    if (goes_on) {
        note_way_out(mover, next);
        emit_branch(mover, ZYDIS_MNEMONIC_JMP, next);
    }
    site_code_emit_detours(mover->writer);
    buffer_align(&mover->assembler->code, TRAMPOLINE_ALIGNMENT);
}

static void add_patch(const struct mover *mover, struct assembler *replacement)
{
    const struct site_writer *writer = mover->writer;
    struct patch patch = {.address = replacement->origin, .size = (uint8_t)replacement->code.length};
    size_t available;
    const uint8_t *before = flow_bytes_at(writer->plan->file, patch.address - mover->bias, &available);
    writer->assembler->failed |= replacement->failed || available < patch.size;
    if (!writer->assembler->failed && patch.size) {
        memcpy(patch.before, before, patch.size);
        memcpy(patch.after, replacement->code.bytes, patch.size);
        vector_push(writer->arena, &writer->trampolines->patches, patch);
    }
    buffer_free(&replacement->code);
}

/* The patch takes in all the bytes that a jump could use, as overlap_place_jumps() may choose them again. */
static void patch_jump(const struct mover *mover, const struct move *move)
{
    uint64_t address = mover->bias + move->address;
    struct assembler jump = {.origin = address, .memo = mover->assembler->memo};
    if (move->island) {
        struct assembler island = {.origin = address + (uint64_t)move->island};
        asm_branch(&island, ZYDIS_MNEMONIC_JMP, copy_of(mover, move));
        add_counterpart(mover, &mover->writer->trampolines->outward, island.origin, address);
        add_patch(mover, &island);
        ASM(&jump, JMP, asm_immediate(move->island - SHORT_JUMP_LENGTH));
        jump.failed |= jump.code.length != SHORT_JUMP_LENGTH;
    } else if (move->length == JUMP_LENGTH && !(move->flags & MOVE_OPTIONAL)) {
        asm_branch(&jump, ZYDIS_MNEMONIC_JMP, copy_of(mover, move));
    }
    size_t available = 0;
    const uint8_t *original = flow_bytes_at(mover->writer->plan->file, move->address, &available);
    if (jump.code.length < move->length && move->length <= available)
        buffer_append(&jump.code, original + jump.code.length, move->length - jump.code.length);
    add_patch(mover, &jump);
}

static void patch_branch(const struct mover *mover, const struct move *move)
{
    struct instruction branch;
    const struct move *target = flow_read(mover->writer->plan->file, move->address, &branch)
                                    ? room_find(mover->moves, branch.target)
                                    : NULL;
    mover->assembler->failed |= !target;
    if (!target)
        return;
    struct assembler replacement = {.origin = mover->bias + branch.address + branch.field};
    buffer_extend(&replacement.code, sizeof(int32_t));
    asm_aim(&replacement, sizeof(int32_t), copy_of(mover, target));
    add_patch(mover, &replacement);
}

static void move_all(struct mover *mover)
{
    vector_each(move, mover->moves) {
        struct instruction instruction;
        if (!flow_read(mover->writer->plan->file, move->address, &instruction))
            mover->assembler->failed = true;
        else if (move->role != MOVE_AIMED)
            emit_move(mover, move, &instruction);
    }
    vector_each(reference, &mover->references)
        asm_aim(mover->assembler, reference->handle, copy_of(mover, reference->target));
    vector_each(move, mover->moves) {
        if (move->role == MOVE_WITH_JUMP)
            patch_jump(mover, move);
        else if (move->role == MOVE_AIMED)
            patch_branch(mover, move);
    }
}

bool trampolines_build(struct arena *arena, const struct patch_plan *plan, const struct placement *placement,
                       struct trampolines *trampolines)
{
    struct assembler assembler = {.origin = placement->address, .memo = asm_new_memo(arena)};
    struct site_writer writer = {arena, &assembler, plan, placement, trampolines, .keeps_flags = false};
    *trampolines = (struct trampolines){.address = placement->address};
    writer.handlers = site_handlers(arena, placement);
    uint64_t *copies = arena_array(arena, uint64_t, plan->moves.count);
    move_all(&(struct mover){.writer = &writer,
                             .assembler = &assembler,
                             .moves = &plan->moves,
                             .bias = placement->bias,
                             .copies = copies,
                             .next_site = plan->sites.items});
    if (trampolines->patches.count) {
        return_stub_emit(&assembler, trampolines);
        trampolines_sort(trampolines);
        overlap_place_jumps(arena, plan, placement, copies, trampolines);
        trampolines_sort(trampolines);
    }
    trampolines->size = page_round_up(assembler.code.length);
    trampolines->code.size = assembler.code.length;
    trampolines->code.bytes = buffer_finish(&assembler.code, arena);
    return !assembler.failed;
}
