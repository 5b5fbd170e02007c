/* The parser of marker operands. The assembler is given the same text, and the parser must find what it
 * encoded. */
#include <stdio.h>

#include "arch/arm64/description/effects.h"
#include "debuginfo/operand.h"
#include "testsuite/unit/arm64/samples.h"

static struct operand parse(const char *text, size_t number)
{
    return marker_operand(samples_open(NULL).elf, &(struct marker){.operands = text}, number);
}

static struct operand encoded_by_load(uint32_t word)
{
    static const enum index_width WIDTHS[8] = {[2] = INDEX_UNSIGNED_32, [6] = INDEX_SIGNED_32};
    struct transfer load;
    struct operand operand = {
        .kind = OPERAND_MEMORY, .base = (int)bits_of(word, FIELD_N, 5), .index = REGISTER_NONE, .scale = 1};
    if (transfer_decode(word, &load)) {
        operand.number = load.offset;
    } else {
        operand.index = (int)bits_of(word, FIELD_M, 5);
        operand.scale = bits_of(word, 12, 1) ? (int)load.size : 1;
        operand.index_width = WIDTHS[bits_of(word, 13, 3)];
    }
    return operand;
}

/* `mov` stands for orr, add, movz or movn. */
static struct operand encoded_by_move(uint32_t word, bool is_float)
{
    struct operand operand = {.kind = is_float ? OPERAND_VECTOR : OPERAND_REGISTER,
                              .base = (int)bits_of(word, FIELD_N, 5),
                              .index = REGISTER_NONE,
                              .scale = 1};
    bool is_orr = bits_of(word, 24, 7) == 0x2a;
    if (is_orr)
        operand.base = (int)bits_of(word, FIELD_M, 5);
    if (bits_of(word, 23, 6) == 0x25)
        operand.number = bits_of(word, 30, 1) ? bits_of(word, 5, 16) : ~(int64_t)bits_of(word, 5, 16);
    if (bits_of(word, 23, 6) == 0x25 || (is_orr && operand.base == 31)) {
        operand.kind = OPERAND_CONSTANT;
        operand.base = REGISTER_NONE;
    }
    return operand;
}

UNIT_TEST(as_the_assembler_reads_them)
{
    struct samples samples = samples_open(NULL);
    size_t count = 0;
    vector_each(marker, &samples.elf->markers) {
        struct instruction step;
        if (strcmp(marker->provider, "operand") != 0)
            continue;
        CHECK(instruction_read(samples.elf, marker->address, &step));
        struct operand encoded = *marker->name == 'l' ? encoded_by_load(step.word)
                                                      : encoded_by_move(step.word, *marker->name == 'f');
        struct operand operand = marker_operand(samples.elf, marker, 0);
        puts(marker->operands);
        CHECK_EQUAL(marker_operand_count(marker), 1);
        CHECK_EQUAL(operand.kind, encoded.kind);
        CHECK_EQUAL(operand.base, encoded.base);
        CHECK_EQUAL(operand.index, encoded.index);
        CHECK_EQUAL(operand.index_width, encoded.index_width);
        CHECK_EQUAL(operand.scale, encoded.scale);
        CHECK_EQUAL(operand.number, encoded.number);
        CHECK(!operand.in_file);
        count++;
    }
    CHECK_EQUAL(count, 40);
}

UNIT_TEST(addresses_in_the_file)
{
    struct samples samples = samples_open(NULL);
    const char *text = "8@variable+16 $" LOAD_BIAS "+64 8@[" LOAD_BIAS "+72]";
    const uint64_t addresses[] = {samples_symbol(&samples, "variable") + 16, 64, 72};
    for (size_t i = 0; i < COUNT_OF(addresses); i++) {
        struct operand operand = parse(text, i);
        CHECK_EQUAL(operand.kind, i == 2 ? OPERAND_MEMORY : OPERAND_CONSTANT);
        CHECK(operand.in_file && operand.base == REGISTER_NONE);
        CHECK_EQUAL(operand.number, addresses[i]);
    }
}

UNIT_TEST(floats_as_gcc_writes_them)
{
    const char *text = "8f@1.5e+0 4f@-2.5e-1 8f@v3";
    const double wide = 1.5;
    const float narrow = -0.25F;
    CHECK_EQUAL(parse(text, 0).kind, OPERAND_CONSTANT);
    CHECK_EQUAL(parse(text, 0).number, ((union {
                                           double value;
                                           int64_t bits;
                                       }){wide})
                                           .bits);
    CHECK_EQUAL(parse(text, 1).number, ((union {
                                           float value;
                                           uint32_t bits;
                                       }){narrow})
                                           .bits);
    CHECK(parse(text, 2).kind == OPERAND_VECTOR && parse(text, 2).base == 3);
}

UNIT_TEST(a_bad_operand_spoils_no_other)
{
    const char *text = "8@[sp, 8] -4@[x0, x1, ror 3] 2@[x2, x3, lsl 1] 1@w4";
    CHECK_EQUAL(marker_operand_count(&(struct marker){.operands = text}), 4);
    CHECK_EQUAL(parse(text, 0).number, 8);
    CHECK_EQUAL(parse(text, 1).kind, OPERAND_UNREADABLE);
    CHECK_EQUAL(parse(text, 2).scale, 2);
    CHECK_EQUAL(parse(text, 3).base, 4);
}

static void check_unreadable(const void *text)
{
    CHECK_EQUAL(parse(*(const char *const *)text, 0).kind, OPERAND_UNREADABLE);
}

#define UNREADABLE(name, text) UNIT_CASE(unreadable_##name, check_unreadable, char *const, text)

UNREADABLE(nothing, "8@")
UNREADABLE(unknown_register, "8@x31")
UNREADABLE(unknown_vector, "8@d32")
UNREADABLE(longer_name, "8@x1x")
UNREADABLE(half_as_base, "8@[w0]")
UNREADABLE(stack_pointer_as_index, "8@[x0, sp]")
UNREADABLE(half_without_extension, "8@[x0, w1]")
UNREADABLE(whole_with_extension, "8@[x0, x1, sxtw]")
UNREADABLE(wrong_shift, "8@[x0, x1, lsl 5]")
UNREADABLE(advancing_before, "8@[x0, 8]!")
UNREADABLE(advancing_after, "8@[x0], 8")
UNREADABLE(unclosed, "8@[x0, 8")
UNREADABLE(offset_out_of_reach, "8@[x0, 2147483648]")
UNREADABLE(whole_symbol_as_offset, "8@[x0, variable]")
UNREADABLE(absent_symbol, "8@[x0, #:lo12:.LANCHOR0]")
UNREADABLE(other_relocation, "8@[x0, #:got_lo12:variable]")
UNREADABLE(no_base, "8@[16]")
