#include "arch/arm64/patch/relocate.h"

#define LINKS (UINT32_C(1) << 21) /* in an indirect branch */

enum {
    SPILL_BYTES = 32
};

static int first_register(const struct instruction *instruction)
{
    return (int)bits_of(instruction->word, 0, 5);
}

static int second_register(const struct instruction *instruction)
{
    return (int)bits_of(instruction->word, 5, 5);
}

/* The last register of an indirect call is the modifier of its signature. */
bool relocate_can_move(const struct instruction *instruction)
{
    return instruction->kind != INSTRUCTION_INDIRECT_CALL || first_register(instruction) != X30;
}

bool relocate_is_branch(const struct instruction *instruction)
{
    return instruction->kind == INSTRUCTION_JUMP || instruction->kind == INSTRUCTION_IF_FLAGS ||
           instruction->kind == INSTRUCTION_IF_ZERO || instruction->kind == INSTRUCTION_IF_BIT;
}

/* Only a branch to another function can be out of reach, and a linker would use x16 for that too. */
static size_t jump_anywhere(struct assembler *assembler, uint64_t target)
{
    if (!asm_jump_reaches(asm_here(assembler), target)) {
        asm_number(assembler, X16, target);
        asm_return(assembler, X16);
        return 0;
    }
    size_t jump = asm_jump(assembler);
    asm_aim(assembler, jump, target);
    return jump;
}

static size_t emit_conditional(struct assembler *assembler, const struct instruction *branch)
{
    size_t if_taken = asm_relative(assembler, branch->word);
    size_t otherwise = asm_jump(assembler);
    asm_aim_here(assembler, if_taken);
    size_t jump = asm_jump(assembler);
    asm_aim(assembler, jump, branch->target);
    asm_aim_here(assembler, otherwise);
    return jump;
}

/* The callee returns to the original code, so that unwinders know where they are. */
static void emit_call(struct assembler *assembler, const struct instruction *call)
{
    uint32_t jump = call->word & ~LINKS;
    if (call->kind == INSTRUCTION_INDIRECT_CALL && second_register(call) == X30) {
        asm_move(assembler, X16, X30);
        jump ^= (X30 ^ X16) << 5;
    }
    asm_number(assembler, X30, call->address + INSTRUCTION_BYTES);
    if (call->kind == INSTRUCTION_CALL)
        jump_anywhere(assembler, call->target);
    else
        asm_word(assembler, jump);
}

static void emit_literal(struct assembler *assembler, const struct instruction *load)
{
    /* Of s, d and q from the address in a register */
    static const uint32_t VECTOR_LOADS[] = {0xbd400000, 0xfd400000, 0x3dc00000};
    enum {
        HALF,
        WHOLE,
        SIGNED_HALF,
        PREFETCH
    } width = load->word >> 30;
    int to = first_register(load);
    bool is_vector = bits_of(load->word, 26, 1);
    if (width == PREFETCH || (!is_vector && to == ZERO))
        return;
    if (!is_vector) {
        asm_number(assembler, to, load->target);
        asm_load(assembler, to, to, 0, width == WHOLE ? WORD : WORD / 2, width == SIGNED_HALF);
        return;
    }
    asm_push_pair(assembler, X16, X17, SPILL_BYTES);
    asm_number(assembler, X16, load->target);
    asm_word(assembler, VECTOR_LOADS[width] | X16 << 5 | (uint32_t)to);
    asm_pop_pair(assembler, X16, X17, SPILL_BYTES);
}

struct copy relocate_emit(struct assembler *assembler, const struct instruction *instruction)
{
    static const uint32_t NOP = 0xd503201f;
    switch (instruction->kind) {
    case INSTRUCTION_JUMP:
        return (struct copy){false, jump_anywhere(assembler, instruction->target)};
    case INSTRUCTION_IF_FLAGS:
    case INSTRUCTION_IF_ZERO:
    case INSTRUCTION_IF_BIT:
        return (struct copy){true, emit_conditional(assembler, instruction)};
    case INSTRUCTION_CALL:
    case INSTRUCTION_INDIRECT_CALL:
        emit_call(assembler, instruction);
        return (struct copy){0};
    case INSTRUCTION_INDIRECT_JUMP:
    case INSTRUCTION_RETURN:
        asm_word(assembler, instruction->word);
        return (struct copy){0};
    case INSTRUCTION_ADDRESS:
        asm_number(assembler, first_register(instruction), instruction->target);
        break;
    case INSTRUCTION_LITERAL:
        emit_literal(assembler, instruction);
        break;
    case INSTRUCTION_OTHER:
        if (instruction->word != NOP)
            asm_word(assembler, instruction->word);
        break;
    }
    return (struct copy){.goes_on = true};
}
