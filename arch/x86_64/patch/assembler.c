#include "arch/x86_64/patch/assembler.h"

#include <string.h>

struct argument asm_register(ZydisRegister name)
{
    return (struct argument){.operand = {.type = ZYDIS_OPERAND_TYPE_REGISTER, .reg.value = name}};
}

struct argument asm_immediate(int64_t value)
{
    return (struct argument){.operand = {.type = ZYDIS_OPERAND_TYPE_IMMEDIATE, .imm.s = value}};
}

struct argument asm_memory(ZydisRegister base, int64_t displacement, int size)
{
    return (struct argument){
        .operand = {.type = ZYDIS_OPERAND_TYPE_MEMORY,
                    .mem = {.base = base, .displacement = displacement, .size = (ZyanU16)size}}};
}

struct argument asm_thread(size_t offset, int size)
{
    struct argument argument = asm_memory(ZYDIS_REGISTER_NONE, (int64_t)offset, size);
    argument.in_thread = true;
    return argument;
}

static void encode(struct assembler *assembler, ZydisEncoderRequest *request,
                   const struct argument *arguments, size_t count)
{
    request->machine_mode = ZYDIS_MACHINE_MODE_LONG_64;
    request->operand_count = (ZyanU8)count;
    for (size_t i = 0; i < count; i++) {
        request->operands[i] = arguments[i].operand;
        if (arguments[i].in_thread) {
            request->prefixes |= ZYDIS_ATTRIB_HAS_SEGMENT_GS;
            request->address_size_hint = ZYDIS_ADDRESS_SIZE_HINT_64;
        }
    }
    uint8_t bytes[ZYDIS_MAX_INSTRUCTION_LENGTH];
    ZyanUSize length = sizeof bytes;
    if (ZYAN_SUCCESS(ZydisEncoderEncodeInstruction(request, bytes, &length)))
        buffer_append(&assembler->code, bytes, length);
    else
        assembler->failed = true;
}

void asm_emit(struct assembler *assembler, ZydisMnemonic mnemonic, const struct argument *arguments,
              size_t count)
{
    encode(assembler, &(ZydisEncoderRequest){.mnemonic = mnemonic}, arguments, count);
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
    encode(assembler,
           &(ZydisEncoderRequest){.mnemonic = mnemonic,
                                  .branch_type = ZYDIS_BRANCH_TYPE_NEAR,
                                  .branch_width = ZYDIS_BRANCH_WIDTH_32},
           &distance, 1);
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
    encode(assembler, &(ZydisEncoderRequest){.mnemonic = mnemonic, .prefixes = ZYDIS_ATTRIB_HAS_LOCK},
           &argument, 1);
}
