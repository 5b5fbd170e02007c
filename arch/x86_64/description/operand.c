/* A marker's operands in AT&T syntax, such as `-96(%rbp,%rax,8)`. */
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "arch/x86_64/description/parts.h"

static const char SYMBOL_CHARACTERS[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.$";

static bool accept(const char **text, const char *wanted)
{
    bool found = strncmp(*text, wanted, strlen(wanted)) == 0;
    *text += found ? strlen(wanted) : 0;
    return found;
}

static bool accept_word(const char **text, const char *word)
{
    return strspn(*text, SYMBOL_CHARACTERS) == strlen(word) && accept(text, word);
}

static bool accept_numbered(const char **text, const char *prefix, int number, const char *suffix)
{
    char name[16];
    snprintf(name, sizeof name, "%s%d%s", prefix, number, suffix);
    return accept_word(text, name);
}

/* Reads a general register of any width after its `%`. */
static int read_register(const char **text)
{
    static const char *const NAMES[8][4] = {{"rax", "eax", "ax", "al"},  {"rcx", "ecx", "cx", "cl"},
                                            {"rdx", "edx", "dx", "dl"},  {"rbx", "ebx", "bx", "bl"},
                                            {"rsp", "esp", "sp", "spl"}, {"rbp", "ebp", "bp", "bpl"},
                                            {"rsi", "esi", "si", "sil"}, {"rdi", "edi", "di", "dil"}};
    static const char *const SUFFIXES[4] = {"", "d", "w", "b"};
    for (int number = 0; number < REGISTER_COUNT; number++)
        for (int width = 0; width < 4; width++)
            if (number < 8 ? accept_word(text, NAMES[number][width])
                           : accept_numbered(text, "r", number, SUFFIXES[width]))
                return number;
    return REGISTER_NONE;
}

static enum operand_kind read_register_operand(const char **text, struct operand *operand)
{
    static const char *const HIGH_BYTES[] = {"ah", "ch", "dh", "bh"};
    for (operand->base = 0; operand->base < REGISTER_COUNT; operand->base++) {
        if (accept_numbered(text, "xmm", operand->base, ""))
            return OPERAND_VECTOR;
        operand->is_high_byte = operand->base < 4 && accept_word(text, HIGH_BYTES[operand->base]);
        if (operand->is_high_byte)
            return OPERAND_REGISTER;
    }
    operand->base = read_register(text);
    return operand->base == REGISTER_NONE ? OPERAND_UNREADABLE : OPERAND_REGISTER;
}

/* A sum of numbers and at most one symbol. It may be empty. */
static bool read_sum(const struct elf_file *file, const char **text, struct operand *operand)
{
    for (;;) {
        bool negative = accept(text, "-");
        accept(text, "+");
        size_t length = strspn(*text, SYMBOL_CHARACTERS);
        if (!length)
            return !negative;
        char *term = arena_text(NULL, *text, length);
        bool is_symbol = !isdigit((unsigned char)*term);
        bool is_bias = strcmp(term, LOAD_BIAS) == 0;
        char *end = term + length;
        uint64_t value = is_bias ? 0 : (is_symbol ? elf_file_symbol(file, term) : strtoull(term, &end, 0));
        /* What only starts as a number, such as `1f`, is a label that the file has not kept. */
        bool is_whole = !*end;
        free(term);
        if (!is_whole || (is_symbol && ((!value && !is_bias) || negative || operand->in_file)))
            return false;
        operand->in_file |= is_symbol;
        operand->number = (int64_t)((uint64_t)operand->number + (negative ? -value : value));
        *text += length;
    }
}

static bool read_address(const struct elf_file *file, const char **text, struct operand *operand)
{
    if (!read_sum(file, text, operand))
        return false;
    if (accept(text, "(%rip)"))
        return operand->in_file;
    bool is_near = operand->number == (int32_t)operand->number;
    if (!accept(text, "("))
        return operand->in_file || is_near;
    if (accept(text, "%") && (operand->base = read_register(text)) == REGISTER_NONE)
        return false;
    if (accept(text, ",%") && (operand->index = read_register(text)) == REGISTER_NONE)
        return false;
    if (accept(text, ",")) {
        if (!**text || !strchr("1248", **text))
            return false;
        operand->scale = *(*text)++ - '0';
    }
    return accept(text, ")") && operand->index != REGISTER_RSP && is_near &&
           !(operand->in_file && file->is_position_independent);
}

void x86_64_read_operand(const struct elf_file *file, const char **text, struct operand *operand)
{
    if (accept(text, "$"))
        operand->kind = read_sum(file, text, operand) ? OPERAND_CONSTANT : OPERAND_UNREADABLE;
    else if (accept(text, "%"))
        operand->kind = read_register_operand(text, operand);
    else
        operand->kind = read_address(file, text, operand) ? OPERAND_MEMORY : OPERAND_UNREADABLE;
}
