/* One instruction at a time, for flow.h.
 *
 * An instruction's *head* is its bytes before any displacement or immediate, and decides all else about it. A
 * file has few different heads, so a reader remembers what Zydis has said of them. */
#include "arch/x86_64/patch/flow.h"

#include <string.h>

enum {
    SHORT_BRANCH_OPCODES = 0x70,
    BRANCH_OPCODES = 0x80,
    STATUS_FLAGS = ZYDIS_CPUFLAG_CF | ZYDIS_CPUFLAG_PF | ZYDIS_CPUFLAG_AF | ZYDIS_CPUFLAG_ZF |
                   ZYDIS_CPUFLAG_SF | ZYDIS_CPUFLAG_OF,
    LONGEST_HEAD = 7, /* that is remembered. Its length takes the last byte of a key. */
    SHAPE_BITS = 13,
};

/* What all instructions with one head have in common. */
struct shape {
    uint64_t key;
    uint16_t mnemonic;
    uint8_t length, kind, operand_byte;
    uint8_t field, field_size;
    uint8_t constant, constant_size; /* where an immediate is that is no distance */
    bool constant_is_signed;
    bool uses_stack_pointer, may_fault, is_far, tests_flags;
};

bool flow_decode(const uint8_t *bytes, size_t size, ZydisDecodedInstruction *decoded)
{
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    return ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder, NULL, bytes, size, decoded));
}

bool flow_is_rip_relative(const ZydisDecodedInstruction *decoded)
{
    return decoded->attributes & ZYDIS_ATTRIB_HAS_MODRM && decoded->raw.modrm.mod == 0 &&
           decoded->raw.modrm.rm == 5;
}

static bool uses_stack_pointer(const ZydisDecodedInstruction *decoded)
{
    enum {
        STACK_POINTER = 4
    };
    return decoded->attributes & ZYDIS_ATTRIB_HAS_MODRM && decoded->raw.modrm.rm == STACK_POINTER &&
           !decoded->raw.rex.B && (decoded->raw.modrm.mod == 3 || decoded->raw.sib.base == STACK_POINTER);
}

/* The stack and the file's own data are taken to be there. */
static bool may_fault(const ZydisDecodedInstruction *decoded)
{
    if (decoded->mnemonic == ZYDIS_MNEMONIC_DIV || decoded->mnemonic == ZYDIS_MNEMONIC_IDIV ||
        decoded->meta.category == ZYDIS_CATEGORY_STRINGOP)
        return true;
    return decoded->attributes & ZYDIS_ATTRIB_HAS_MODRM && decoded->raw.modrm.mod != 3 &&
           decoded->mnemonic != ZYDIS_MNEMONIC_LEA && decoded->mnemonic != ZYDIS_MNEMONIC_NOP &&
           !flow_is_rip_relative(decoded) && !uses_stack_pointer(decoded);
}

static enum instruction_kind kind_of(const ZydisDecodedInstruction *decoded)
{
    bool is_direct = decoded->raw.imm[0].is_relative;
    switch (decoded->meta.category) {
    case ZYDIS_CATEGORY_COND_BR:
        /* loop, jrcxz and xbegin have no long form that means the same. */
        return (decoded->opcode & 0xf0) == SHORT_BRANCH_OPCODES || (decoded->opcode & 0xf0) == BRANCH_OPCODES
                   ? INSTRUCTION_BRANCH
                   : INSTRUCTION_PINNED;
    case ZYDIS_CATEGORY_UNCOND_BR:
        return is_direct ? INSTRUCTION_JUMP : INSTRUCTION_LEAVE;
    case ZYDIS_CATEGORY_CALL:
        return uses_stack_pointer(decoded) || decoded->meta.branch_type == ZYDIS_BRANCH_TYPE_FAR
                   ? INSTRUCTION_PINNED
                   : INSTRUCTION_CALL;
    case ZYDIS_CATEGORY_RET:
        return INSTRUCTION_LEAVE;
    case ZYDIS_CATEGORY_SYSCALL:
    case ZYDIS_CATEGORY_INTERRUPT:
        return INSTRUCTION_PINNED;
    default:
        if (decoded->mnemonic == ZYDIS_MNEMONIC_UD2 || decoded->mnemonic == ZYDIS_MNEMONIC_HLT)
            return INSTRUCTION_PINNED;
        return decoded->mnemonic == ZYDIS_MNEMONIC_NOP ? INSTRUCTION_PADDING : INSTRUCTION_PLAIN;
    }
}

static struct shape shape_of(const ZydisDecodedInstruction *decoded)
{
    struct shape shape = {.mnemonic = (uint16_t)decoded->mnemonic,
                          .length = decoded->length,
                          .kind = (uint8_t)kind_of(decoded),
                          .operand_byte = decoded->raw.modrm.offset,
                          .uses_stack_pointer = uses_stack_pointer(decoded),
                          .may_fault = may_fault(decoded),
                          .tests_flags = decoded->cpu_flags && decoded->cpu_flags->tested & STATUS_FLAGS,
                          .is_far = decoded->meta.branch_type == ZYDIS_BRANCH_TYPE_FAR};
    if (decoded->raw.imm[0].is_relative) {
        shape.field = decoded->raw.imm[0].offset;
        shape.field_size = decoded->raw.imm[0].size / 8;
        return shape;
    }
    shape.constant = decoded->raw.imm[0].offset;
    shape.constant_size = decoded->raw.imm[0].size / 8;
    shape.constant_is_signed = decoded->raw.imm[0].is_signed;
    if (flow_is_rip_relative(decoded)) {
        shape.field = decoded->raw.disp.offset;
        shape.field_size = sizeof(int32_t);
    }
    return shape;
}

static uint64_t read_number(const uint8_t *bytes, size_t size, bool is_signed)
{
    uint64_t value = is_signed && size && bytes[size - 1] >> 7 ? UINT64_MAX : 0;
    while (size)
        value = value << 8 | bytes[--size];
    return value;
}

static void fill(struct instruction *instruction, const struct shape *shape, uint64_t address,
                 const uint8_t *bytes)
{
    uint64_t distance = read_number(bytes + shape->field, shape->field_size, true);
    *instruction = (struct instruction){.address = address,
                                        .target = shape->field_size ? address + shape->length + distance : 0,
                                        .bytes = bytes,
                                        .mnemonic = shape->mnemonic,
                                        .length = shape->length,
                                        .field = shape->field & 0xfU,
                                        .field_size = shape->field_size & 0xfU,
                                        .kind = shape->kind & 0xfU,
                                        .operand_byte = shape->operand_byte & 0xfU,
                                        .uses_stack_pointer = shape->uses_stack_pointer,
                                        .may_fault = shape->may_fault,
                                        .tests_flags = shape->tests_flags,
                                        .is_far = shape->is_far};
}

const uint8_t *flow_bytes_at(const struct elf_file *file, uint64_t address, size_t *available)
{
    const GElf_Phdr *segment = elf_file_segment_at(file, address - address % FUNCTION_ALIGNMENT);
    uint64_t end = segment ? segment->p_vaddr + segment->p_filesz : 0;
    uint64_t size = segment ? ROUND_UP(end, FUNCTION_ALIGNMENT) - segment->p_vaddr : 0;
    if (!segment || !(segment->p_flags & PF_X) || segment->p_memsz != segment->p_filesz ||
        size > file->size - segment->p_offset || elf_file_segment_at(file, end))
        return elf_file_bytes_at(file, address, available);
    *available = size - (address - segment->p_vaddr);
    return file->bytes + segment->p_offset + (address - segment->p_vaddr);
}

bool flow_read(const struct elf_file *file, uint64_t address, struct instruction *instruction)
{
    static const struct shape FILLER = {
        .mnemonic = ZYDIS_MNEMONIC_NOP, .length = 1, .kind = INSTRUCTION_PADDING};
    size_t available;
    const uint8_t *bytes = elf_file_bytes_at(file, address, &available);
    bool is_filler = !bytes || (!*bytes && elf_file_is_between_sections(file, address));
    bytes = bytes ? bytes : flow_bytes_at(file, address, &available);
    if (bytes && is_filler) {
        fill(instruction, &FILLER, address, bytes);
        return true;
    }
    return reader_read(&(struct flow_reader){.file = file}, address, instruction, &(uint64_t){0});
}

struct flow_reader reader_start(struct arena *arena, const struct elf_file *file)
{
    return (struct flow_reader){file, arena_array(arena, struct shape, 1 << SHAPE_BITS)};
}

static uint64_t key_of(const uint8_t *bytes, size_t head)
{
    uint64_t word;
    memcpy(&word, bytes, sizeof word);
    return (word & ((UINT64_C(1) << 8 * head) - 1)) | (uint64_t)head << 8 * LONGEST_HEAD;
}

static struct shape *place_of(const struct flow_reader *reader, uint64_t key)
{
    return &reader->shapes[key * UINT64_C(0x9e3779b97f4a7c15) >> (64 - SHAPE_BITS)];
}

/* No head starts with another. */
static const struct shape *recall(const struct flow_reader *reader, const uint8_t *bytes)
{
    for (size_t head = 1; head <= LONGEST_HEAD; head++) {
        uint64_t key = key_of(bytes, head);
        if (place_of(reader, key)->key == key)
            return place_of(reader, key);
    }
    return NULL;
}

/* 3DNow! has its opcode after the displacement. */
static void remember(const struct flow_reader *reader, const uint8_t *bytes,
                     const ZydisDecodedInstruction *decoded, struct shape shape)
{
    size_t head = decoded->raw.imm[0].size ? decoded->raw.imm[0].offset : decoded->length;
    head = decoded->raw.disp.size ? decoded->raw.disp.offset : head;
    if (head > LONGEST_HEAD || decoded->encoding == ZYDIS_INSTRUCTION_ENCODING_3DNOW)
        return;
    shape.key = key_of(bytes, head);
    *place_of(reader, shape.key) = shape;
}

bool reader_read(const struct flow_reader *reader, uint64_t address, struct instruction *instruction,
                 uint64_t *constant)
{
    size_t available;
    const uint8_t *bytes = elf_file_bytes_at(reader->file, address, &available);
    bool uses_shapes = reader->shapes && available >= ZYDIS_MAX_INSTRUCTION_LENGTH;
    const struct shape *shape = uses_shapes ? recall(reader, bytes) : NULL;
    struct shape fresh;
    if (!shape) {
        ZydisDecodedInstruction decoded;
        if (!bytes || !flow_decode(bytes, available, &decoded))
            return false;
        fresh = shape_of(&decoded);
        shape = &fresh;
        if (uses_shapes)
            remember(reader, bytes, &decoded, fresh);
    }
    fill(instruction, shape, address, bytes);
    *constant = read_number(bytes + shape->constant, shape->constant_size, shape->constant_is_signed);
    return true;
}
