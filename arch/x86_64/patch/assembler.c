#include "arch/x86_64/patch/assembler.h"

#include <string.h>

enum form {
    FORM_PLAIN,
    FORM_LOCKED,
    FORM_LONG_BRANCH,
};

enum {
    MOST_ARGUMENTS = 2, /* of an instruction that is remembered */
    KEY_WORDS = 1 + 2 * MOST_ARGUMENTS,
    MEMO_BITS = 9,
};

struct encoding {
    uint64_t key[KEY_WORDS];
    uint8_t length; /* 0 if there is none */
    uint8_t bytes[ZYDIS_MAX_INSTRUCTION_LENGTH];
};

struct encoding *asm_new_memo(struct arena *arena)
{
    return arena_array(arena, struct encoding, 1 << MEMO_BITS);
}

static ZydisEncoderOperand operand_of(const struct argument *argument)
{
    ZydisEncoderOperand operand = {.type = argument->type};
    if (argument->type == ZYDIS_OPERAND_TYPE_REGISTER) {
        operand.reg.value = argument->base;
    } else if (argument->type == ZYDIS_OPERAND_TYPE_IMMEDIATE) {
        operand.imm.s = argument->number;
    } else {
        operand.mem.base = argument->base;
        operand.mem.index = argument->index;
        operand.mem.scale = argument->scale;
        operand.mem.displacement = argument->number;
        operand.mem.size = argument->size;
    }
    return operand;
}

static void run_encoder(struct encoding *into, ZydisMnemonic mnemonic, enum form form,
                        const struct argument *arguments, size_t count)
{
    ZydisEncoderRequest request = {.machine_mode = ZYDIS_MACHINE_MODE_LONG_64,
                                   .mnemonic = mnemonic,
                                   .prefixes = form == FORM_LOCKED ? ZYDIS_ATTRIB_HAS_LOCK : 0,
                                   .operand_count = (ZyanU8)count};
    if (form == FORM_LONG_BRANCH) {
        request.branch_type = ZYDIS_BRANCH_TYPE_NEAR;
        request.branch_width = ZYDIS_BRANCH_WIDTH_32;
    }
    for (size_t i = 0; i < count; i++) {
        request.operands[i] = operand_of(&arguments[i]);
        if (arguments[i].in_thread) {
            request.prefixes |= ZYDIS_ATTRIB_HAS_SEGMENT_GS;
            request.address_size_hint = ZYDIS_ADDRESS_SIZE_HINT_64;
        }
    }
    ZyanUSize length = sizeof into->bytes;
    into->length =
        ZYAN_SUCCESS(ZydisEncoderEncodeInstruction(&request, into->bytes, &length)) ? (uint8_t)length : 0;
}

/* Two words that tell it from any other. */
static void describe(const struct argument *argument, uint64_t *key)
{
    key[0] = argument->base | (uint64_t)argument->index << 16 | (uint64_t)argument->type << 32 |
             (uint64_t)argument->scale << 40 | (uint64_t)argument->size << 48 |
             (uint64_t)argument->in_thread << 56;
    key[1] = (uint64_t)argument->number;
}

static void encode(struct assembler *assembler, ZydisMnemonic mnemonic, enum form form,
                   const struct argument *arguments, size_t count)
{
    struct encoding fresh = {.key = {(uint64_t)mnemonic << 8 | form}};
    struct encoding *known = &fresh;
    if (assembler->memo && count <= MOST_ARGUMENTS) {
        uint64_t hash = 0;
        for (size_t i = 0; i < count; i++)
            describe(&arguments[i], &fresh.key[1 + 2 * i]);
        for (size_t i = 0; i < KEY_WORDS; i++)
            hash = (hash + fresh.key[i] + (fresh.key[i] >> 32)) * UINT64_C(0x9e3779b97f4a7c15);
        known = &assembler->memo[hash >> (64 - MEMO_BITS)];
    }
    if (!known->length || memcmp(known->key, fresh.key, sizeof fresh.key) != 0) {
        run_encoder(&fresh, mnemonic, form, arguments, count);
        *known = fresh;
    }
    buffer_append(&assembler->code, known->bytes, known->length);
    assembler->failed |= !known->length;
}

void asm_emit(struct assembler *assembler, ZydisMnemonic mnemonic, const struct argument *arguments,
              size_t count)
{
    encode(assembler, mnemonic, FORM_PLAIN, arguments, count);
}

uint64_t asm_here(const struct assembler *assembler)
{
    return assembler->origin + assembler->code.length;
}

void asm_set_distance(struct assembler *assembler, size_t field, size_t end, uint64_t target)
{
    int64_t distance = (int64_t)(target - (assembler->origin + end));
    int32_t encoded = (int32_t)distance;
    assembler->failed |= encoded != distance;
    if (!assembler->failed)
        memcpy(assembler->code.bytes + field, &encoded, sizeof encoded);
}

void asm_aim(struct assembler *assembler, size_t handle, uint64_t target)
{
    asm_set_distance(assembler, handle - sizeof(int32_t), handle, target);
}

size_t asm_branch(struct assembler *assembler, ZydisMnemonic mnemonic, uint64_t target)
{
    struct argument distance = asm_immediate(0);
    encode(assembler, mnemonic, FORM_LONG_BRANCH, &distance, 1);
    asm_aim(assembler, assembler->code.length, target);
    return assembler->code.length;
}

size_t asm_address(struct assembler *assembler, ZydisRegister into, uint64_t target)
{
    ASM(assembler, LEA, asm_register(into), asm_memory(ZYDIS_REGISTER_RIP, 0, sizeof(uint64_t)));
    asm_aim(assembler, assembler->code.length, target);
    return assembler->code.length;
}

void asm_emit_locked(struct assembler *assembler, ZydisMnemonic mnemonic, struct argument argument)
{
    encode(assembler, mnemonic, FORM_LOCKED, &argument, 1);
}
