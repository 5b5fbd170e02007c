/* A marker's operands in the syntax of arm64's assemblers, such as `x3`, `-5` or `[x0, w1, sxtw 3]`. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "arch/arm64/description/parts.h"
#include "arch/description/operand_text.h"

enum {
    LARGEST_SHIFT = 4,
    LOW_12_BITS = 0xfff,
};

static bool accept_comma(const char **text)
{
    if (!operand_accept(text, ","))
        return false;
    operand_accept(text, " ");
    return true;
}

/* A name such as x12 or d0, of those below `count`. */
static int read_numbered(const char **text, const char *letters, int count)
{
    const char letter[] = {**text, '\0'};
    for (int number = 0; *letter && strchr(letters, *letter) && number < count; number++)
        if (operand_accept_numbered(text, letter, number, ""))
            return number;
    return REGISTER_NONE;
}

static int read_whole_register(const char **text)
{
    if (operand_accept_word(text, "sp"))
        return REGISTER_SP;
    if (operand_accept_word(text, "fp"))
        return SAVED_X29;
    return operand_accept_word(text, "lr") ? SAVED_X30 : read_numbered(text, "x", REGISTER_SP);
}

static bool read_number(const struct elf_file *file, const char **text, struct operand *operand)
{
    const char *start = *text;
    return operand_read_sum(file, text, operand) && *text != start;
}

/* What follows an index register, which was named as a half or as a whole. */
static bool read_extension(const char **text, bool is_half, struct operand *operand)
{
    if (!accept_comma(text))
        return !is_half;
    if (is_half && operand_accept_word(text, "sxtw"))
        operand->index_width = INDEX_SIGNED_32;
    else if (is_half && operand_accept_word(text, "uxtw"))
        operand->index_width = INDEX_UNSIGNED_32;
    else if (is_half || !(operand_accept_word(text, "lsl") || operand_accept_word(text, "sxtx")))
        return false;
    if (!operand_accept(text, " "))
        return true;
    operand_accept(text, "#");
    if (**text < '0' || **text > '0' + LARGEST_SHIFT)
        return false;
    operand->scale = 1 << (*(*text)++ - '0');
    return true;
}

/* With :lo12:, the base has the rest of a symbol's address. Loading a file does not change those low bits. */
static bool read_offset(const struct elf_file *file, const char **text, struct operand *operand)
{
    bool is_half = **text == 'w';
    if ((operand->index = read_numbered(text, "xw", REGISTER_SP)) != REGISTER_NONE)
        return read_extension(text, is_half, operand);
    operand_accept(text, "#");
    bool is_low_part = operand_accept(text, ":lo12:");
    if (!read_number(file, text, operand))
        return false;
    if (is_low_part) {
        operand->number &= LOW_12_BITS;
        operand->in_file = false;
    }
    return !operand->in_file && operand->number == (int32_t)operand->number;
}

/* No instruction has an address without a base. The sites on a function's exits do. */
static bool read_address(const struct elf_file *file, const char **text, struct operand *operand)
{
    operand->base = read_whole_register(text);
    bool is_read = operand->base == REGISTER_NONE ? read_number(file, text, operand) && operand->in_file
                                                  : !accept_comma(text) || read_offset(file, text, operand);
    return is_read && operand_accept(text, "]");
}

/* GCC writes out a float that `fmov` can make, as in 1.5e+0. The operand's value is its bits. */
static bool read_float(const char **text, struct operand *operand)
{
    const char *digits = *text + (**text == '-');
    if (!isdigit((unsigned char)digits[0]) || digits[1] != '.' || operand->size < (int)sizeof(float))
        return false;
    char *end;
    double wide = strtod(*text, &end);
    float narrow = strtof(*text, &end);
    memcpy(&operand->number, operand->size == sizeof narrow ? (void *)&narrow : &wide, (size_t)operand->size);
    *text = end;
    return true;
}

static enum operand_kind read_operand(const struct elf_file *file, const char **text, struct operand *operand)
{
    if (operand_accept(text, "["))
        return read_address(file, text, operand) ? OPERAND_MEMORY : OPERAND_UNREADABLE;
    if ((operand->base = read_whole_register(text)) != REGISTER_NONE ||
        (operand->base = read_numbered(text, "w", REGISTER_SP)) != REGISTER_NONE)
        return OPERAND_REGISTER;
    if ((operand->base = read_numbered(text, "vqdshb", REGISTER_COUNT)) != REGISTER_NONE)
        return OPERAND_VECTOR;
    if (operand_accept_word(text, "xzr") || operand_accept_word(text, "wzr"))
        return OPERAND_CONSTANT;
    if (!operand_accept(text, "$"))
        operand_accept(text, "#");
    return read_float(text, operand) || read_number(file, text, operand) ? OPERAND_CONSTANT
                                                                         : OPERAND_UNREADABLE;
}

void arm64_read_operand(const struct elf_file *file, const char **text, struct operand *operand)
{
    operand->kind = read_operand(file, text, operand);
}
