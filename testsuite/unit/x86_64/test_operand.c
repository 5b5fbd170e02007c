/* The parser of marker operands. The assembler is given the same text, and the parser must find what it
 * encoded. */
#include <Zydis/Zydis.h>

#include "debuginfo/operand.h"
#include "testsuite/unit/unit.h"

__attribute__((used)) static int64_t sample_variable[4];

struct sample {
    const char *text;
    const uint8_t *code; /* an instruction whose source is that text */
    enum operand_kind kind;
};

static struct elf_file *own_file(void)
{
    static struct elf_file *file;
    struct problem problem;
    file = file ? file : elf_file_open("/proc/self/exe", &problem);
    CHECK(file);
    return file;
}

static struct operand parse(const char *text, size_t number)
{
    return marker_operand(own_file(), &(struct marker){.operands = text}, number);
}

static int number_of(ZydisRegister name)
{
    return name == ZYDIS_REGISTER_NONE
               ? REGISTER_NONE
               : ZydisRegisterGetId(ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name));
}

static void compare_memory(const struct operand *operand, const ZydisDecodedOperandMem *encoded, uint64_t end)
{
    bool is_relative = encoded->base == ZYDIS_REGISTER_RIP;
    uint64_t bias = (uint64_t)sample_variable - elf_file_symbol(own_file(), "sample_variable");
    CHECK_EQUAL(operand->in_file, is_relative);
    CHECK_EQUAL(operand->number, (uint64_t)encoded->disp.value + (is_relative ? end - bias : 0));
    CHECK_EQUAL(operand->base, is_relative ? REGISTER_NONE : number_of(encoded->base));
    CHECK_EQUAL(operand->index, number_of(encoded->index));
    CHECK_EQUAL(operand->scale, encoded->scale ? encoded->scale : 1);
}

static void compare_with_assembler(const void *data)
{
    const struct sample *sample = data;
    ZydisDecoder decoder;
    ZydisDecodedInstruction instruction;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    CHECK(ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, sample->code, ZYDIS_MAX_INSTRUCTION_LENGTH,
                                              &instruction, operands)));
    const ZydisDecodedOperand *encoded = &operands[instruction.operand_count_visible - 1];

    struct operand operand = parse(sample->text, 0);
    CHECK_EQUAL(operand.kind, sample->kind);
    if (sample->kind == OPERAND_MEMORY) {
        compare_memory(&operand, &encoded->mem, (uint64_t)sample->code + instruction.length);
    } else if (sample->kind == OPERAND_CONSTANT) {
        CHECK_EQUAL(operand.number, encoded->imm.value.s);
    } else {
        CHECK_EQUAL(operand.base, number_of(encoded->reg.value));
        CHECK_EQUAL(operand.is_high_byte,
                    encoded->reg.value >= ZYDIS_REGISTER_AH && encoded->reg.value <= ZYDIS_REGISTER_BH);
    }
}

#define ASSEMBLED(name, kind, text, instruction)                                      \
    __asm__(".pushsection .rodata\ncode_of_" #name ": " instruction "\n.popsection"); \
    extern const uint8_t code_of_##name[];                                            \
    UNIT_CASE(name, compare_with_assembler, struct sample, "8@" text, code_of_##name, kind)
#define MEMORY(name, text) ASSEMBLED(memory_##name, OPERAND_MEMORY, text, "lea " text ", %rax")
#define CONSTANT(name, text) ASSEMBLED(constant_##name, OPERAND_CONSTANT, text, "movabs " text ", %rax")
#define REGISTER(name) ASSEMBLED(register_##name, OPERAND_REGISTER, "%" #name, "not %" #name)
#define VECTOR_REGISTER(name) ASSEMBLED(register_##name, OPERAND_VECTOR, "%" #name, "movq %" #name ", %rax")

/* clang-format off */
REGISTER(rax) REGISTER(ecx) REGISTER(dx) REGISTER(bl) REGISTER(rsp) REGISTER(ebp) REGISTER(si) REGISTER(dil)
REGISTER(r8) REGISTER(r9d) REGISTER(r10w) REGISTER(r11b) REGISTER(r15)
REGISTER(ah) REGISTER(ch) REGISTER(dh) REGISTER(bh)
VECTOR_REGISTER(xmm0) VECTOR_REGISTER(xmm1) VECTOR_REGISTER(xmm15)
    /* clang-format on */

    CONSTANT(decimal, "$42") CONSTANT(negative, "$-7") CONSTANT(hexadecimal, "$-0x10") CONSTANT(octal, "$010")
        CONSTANT(sum, "$5+10-3") CONSTANT(smallest, "$-9223372036854775808")
            CONSTANT(largest, "$18446744073709551615")

                MEMORY(base, "(%rdi)") MEMORY(displacement, "-96(%rbp)") MEMORY(stack, "0x18(%rsp)")
                    MEMORY(index, "(%r12,%r13)") MEMORY(scaled_index, "-96(%rbp,%r9,8)")
                        MEMORY(no_base, "16(,%rax,4)") MEMORY(absolute, "4096")
                            MEMORY(farthest, "-2147483648(%rbx)") MEMORY(symbol, "sample_variable(%rip)")
                                MEMORY(symbol_and_offset, "sample_variable+16(%rip)")
                                    MEMORY(offset_and_symbol, "8+sample_variable(%rip)")
                                        MEMORY(before_a_symbol, "sample_variable-8(%rip)")

                                            static void check_unreadable(const void *text)
{
    CHECK_EQUAL(parse(*(const char *const *)text, 0).kind, OPERAND_UNREADABLE);
}

#define UNREADABLE(name, text) UNIT_CASE(unreadable_##name, check_unreadable, char *const, text)

UNREADABLE(nothing, "")
UNREADABLE(unknown_register, "8@%r16")
UNREADABLE(longer_name, "8@%raxx")
UNREADABLE(segment, "8@%fs:40")
UNREADABLE(stack_pointer_as_index, "8@(%rax,%rsp)")
UNREADABLE(wrong_scale, "8@(%rax,%rbx,3)")
UNREADABLE(unclosed, "8@8(%rax")
UNREADABLE(displacement_out_of_reach, "8@2147483648(%rax)")
UNREADABLE(absent_symbol, "8@no_such_symbol(%rip)")
UNREADABLE(two_symbols, "8@sample_variable+sample_variable(%rip)")
UNREADABLE(local_label, "8@1f(%rip)")
UNREADABLE(relative_to_nothing, "8@16(%rip)")
UNREADABLE(absolute_symbol_in_a_movable_file, "8@sample_variable(%rax)")

UNIT_TEST(sizes_extend_as_casts_do)
{
    const int64_t value = (int64_t)0x8182838485868788;
    const struct {
        const char *text;
        int64_t extended;
    } sizes[] = {{"1@%al", (uint8_t)value},     {"-1@%al", (int8_t)value},   {"2@%ax", (uint16_t)value},
                 {"-2@%ax", (int16_t)value},    {"4@%eax", (uint32_t)value}, {"-4@%eax", (int32_t)value},
                 {"4f@%xmm0", (uint32_t)value}, {"-8@%rax", value},          {"%rax", value},
                 {"24@(%rax)", value}};
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        struct operand operand = parse(sizes[i].text, 0);
        CHECK(operand.kind != OPERAND_UNREADABLE);
        CHECK_EQUAL(operand_extend(&operand, value), sizes[i].extended);
    }
}

UNIT_TEST(a_bad_operand_spoils_no_other)
{
    const char *text = " -4@$1  8@%nothing 2@$3";
    CHECK_EQUAL(marker_operand_count(&(struct marker){.operands = text}), 3);
    CHECK_EQUAL(parse(text, 0).number, 1);
    CHECK_EQUAL(parse(text, 1).kind, OPERAND_UNREADABLE);
    CHECK_EQUAL(parse(text, 2).number, 3);
    CHECK_EQUAL(parse(text, 3).kind, OPERAND_UNREADABLE);
}

UNIT_TEST(a_colon_is_an_empty_list)
{
    CHECK_EQUAL(marker_operand_count(&(struct marker){.operands = ":"}), 0);
}
