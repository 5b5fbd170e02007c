#include "arch/arm64/patch/assembler.h"

#define SIXTY_FOUR_BITS (UINT32_C(1) << 31)

/* Most instructions have their registers in the same three places. */
static void emit(struct assembler *assembler, uint32_t form, int first, int second, int third)
{
    asm_word(assembler, form | (uint32_t)third << 16 | (uint32_t)second << 5 | (uint32_t)first);
}

static bool fits(int64_t value, unsigned bits)
{
    return value >= -(INT64_C(1) << (bits - 1)) && value < INT64_C(1) << (bits - 1);
}

static uint32_t field(int64_t value, unsigned shift, unsigned bits)
{
    return bits_of((uint32_t)value, 0, bits) << shift;
}

void asm_word(struct assembler *assembler, uint32_t word)
{
    buffer_append(&assembler->code, &word, sizeof word);
}

uint64_t asm_here(const struct assembler *assembler)
{
    return assembler->origin + assembler->code.length;
}

void asm_add_number(struct assembler *assembler, int to, int from, int64_t number)
{
    int64_t size = number < 0 ? -number : number;
    assembler->failed |= !fits(size, 13);
    emit(assembler, (number < 0 ? 0xd1000000 : 0x91000000) | field(size, 10, 12), to, from, 0);
}

void asm_move(struct assembler *assembler, int to, int from)
{
    asm_add_number(assembler, to, from, 0);
}

void asm_number(struct assembler *assembler, int to, uint64_t number)
{
    uint32_t form = 0xd2800000;
    for (unsigned part = 0; part < LONGEST_NUMBER; part++) {
        uint32_t bits = number >> 16 * part & UINT16_MAX;
        if (!bits && (number || part))
            continue;
        emit(assembler, form | part << 21 | bits << 5, to, 0, 0);
        form = 0xf2800000;
    }
}

void asm_operate(struct assembler *assembler, enum operation operation, int to, int left, int right,
                 unsigned shift)
{
    emit(assembler, SIXTY_FOUR_BITS | (uint32_t)operation << 24 | shift << 10, to, left, right);
}

void asm_compare_inverted(struct assembler *assembler, int to, int left, int right)
{
    emit(assembler, 0xca200000, to, left, right);
}

void asm_multiply(struct assembler *assembler, int to, int left, int right)
{
    emit(assembler, 0x9b007c00, to, left, right);
}

void asm_extract(struct assembler *assembler, int to, int from, unsigned first, unsigned count,
                 bool is_signed)
{
    emit(assembler, (is_signed ? 0x93400000 : 0xd3400000) | first << 16 | (first + count - 1) << 10, to, from,
         0);
}

void asm_from_vector(struct assembler *assembler, int to, int vector)
{
    emit(assembler, 0x9e660000, to, vector, 0);
}

void asm_read_thread_pointer(struct assembler *assembler, int to)
{
    emit(assembler, 0xd53bd040, to, 0, 0);
}

void asm_read_flags(struct assembler *assembler, int to)
{
    emit(assembler, 0xd53b4200, to, 0, 0);
}

void asm_write_flags(struct assembler *assembler, int from)
{
    emit(assembler, 0xd51b4200, from, 0, 0);
}

static void emit_access(struct assembler *assembler, uint32_t direction, int value, int base, uint64_t offset,
                        size_t size)
{
    assembler->failed |= offset % size || offset / size >> 12;
    emit(assembler,
         0x39000000 | (uint32_t)__builtin_ctzl(size) << 30 | direction << 22 |
             field((int64_t)(offset / size), 10, 12),
         value, base, 0);
}

void asm_load(struct assembler *assembler, int to, int base, uint64_t offset, size_t size, bool is_signed)
{
    emit_access(assembler, is_signed && size < WORD ? 2 : 1, to, base, offset, size);
}

void asm_store(struct assembler *assembler, int from, int base, uint64_t offset, size_t size)
{
    emit_access(assembler, 0, from, base, offset, size);
}

static void emit_pair(struct assembler *assembler, uint32_t form, int first, int second, int base,
                      int64_t offset)
{
    assembler->failed |= offset % WORD || !fits(offset / WORD, 7);
    emit(assembler, form | field(offset / WORD, 15, 7) | (uint32_t)second << 10, first, base, 0);
}

void asm_load_pair(struct assembler *assembler, int first, int second, int base, int64_t offset)
{
    emit_pair(assembler, 0xa9400000, first, second, base, offset);
}

void asm_store_pair(struct assembler *assembler, int first, int second, int base, int64_t offset)
{
    emit_pair(assembler, 0xa9000000, first, second, base, offset);
}

void asm_push_pair(struct assembler *assembler, int first, int second, int64_t bytes)
{
    emit_pair(assembler, 0xa9800000, first, second, SP, -bytes);
}

void asm_pop_pair(struct assembler *assembler, int first, int second, int64_t bytes)
{
    emit_pair(assembler, 0xa8c00000, first, second, SP, bytes);
}

/* Not every processor has an instruction for it. */
void asm_add_atomically(struct assembler *assembler, int base, int64_t number)
{
    uint64_t again = asm_here(assembler);
    emit(assembler, 0xc85ffc00, X16, base, 0);
    asm_add_number(assembler, X16, X16, number);
    emit(assembler, 0xc800fc00, X16, base, X17);
    asm_aim(assembler, asm_jump_unless_zero(assembler, X17), again);
}

size_t asm_relative(struct assembler *assembler, uint32_t word)
{
    asm_word(assembler, word);
    return assembler->code.length;
}

size_t asm_jump(struct assembler *assembler)
{
    return asm_relative(assembler, 0x14000000);
}

size_t asm_jump_if(struct assembler *assembler, enum condition condition)
{
    return asm_relative(assembler, 0x54000000 | (uint32_t)condition);
}

size_t asm_jump_if_zero(struct assembler *assembler, int tested)
{
    return asm_relative(assembler, 0xb4000000 | (uint32_t)tested);
}

size_t asm_jump_unless_zero(struct assembler *assembler, int tested)
{
    return asm_relative(assembler, 0xb5000000 | (uint32_t)tested);
}

size_t asm_jump_if_bit(struct assembler *assembler, int tested, unsigned bit, bool value)
{
    return asm_relative(assembler, 0x36000000 | (uint32_t)value << 24 | bit << 19 | (uint32_t)tested);
}

size_t asm_address(struct assembler *assembler, int to)
{
    return asm_relative(assembler, 0x10000000 | (uint32_t)to);
}

size_t asm_literal(struct assembler *assembler, int to)
{
    return asm_relative(assembler, 0x58000000 | (uint32_t)to);
}

void asm_aim(struct assembler *assembler, size_t handle, uint64_t target)
{
    uint32_t word;
    char *place = assembler->code.bytes + handle - sizeof word;
    memcpy(&word, place, sizeof word);
    enum instruction_kind kind = instruction_decode(0, word).kind;
    unsigned shift = kind == INSTRUCTION_JUMP ? 0 : 5;
    unsigned bits = kind == INSTRUCTION_JUMP ? 26 : kind == INSTRUCTION_IF_BIT ? 14 : 19;
    int64_t distance = (int64_t)(target - (assembler->origin + handle - sizeof word));
    assembler->failed |= distance % INSTRUCTION_BYTES ||
                         !(fits(distance / INSTRUCTION_BYTES, bits) || assembler->reaches_anywhere);
    word = (word & ~field(-1, shift, bits)) | field(distance / INSTRUCTION_BYTES, shift, bits);
    memcpy(place, &word, sizeof word);
}

void asm_aim_here(struct assembler *assembler, size_t handle)
{
    asm_aim(assembler, handle, asm_here(assembler));
}

bool asm_jump_reaches(uint64_t from, uint64_t to)
{
    return fits((int64_t)(to - from) / INSTRUCTION_BYTES, 26);
}

void asm_call(struct assembler *assembler, int target)
{
    emit(assembler, 0xd63f0000, 0, target, 0);
}

void asm_jump_to(struct assembler *assembler, int target)
{
    emit(assembler, 0xd61f0000, 0, target, 0);
}

void asm_return(struct assembler *assembler, int target)
{
    emit(assembler, 0xd65f0000, 0, target, 0);
}

void asm_far_address(struct assembler *assembler, int to, uint64_t address)
{
    int64_t spans = (int64_t)((address >> 12) - (asm_here(assembler) >> 12));
    assembler->failed |= !fits(spans, 21);
    emit(assembler, 0x90000000 | field(spans, 29, 2) | field(spans >> 2, 5, 19), to, 0, 0);
    asm_add_number(assembler, to, to, (int64_t)bits_of((uint32_t)address, 0, 12));
}
