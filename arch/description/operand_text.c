#include "arch/description/operand_text.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char SYMBOL_CHARACTERS[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.$";

bool operand_accept(const char **text, const char *wanted)
{
    bool found = strncmp(*text, wanted, strlen(wanted)) == 0;
    *text += found ? strlen(wanted) : 0;
    return found;
}

bool operand_accept_word(const char **text, const char *word)
{
    return strspn(*text, SYMBOL_CHARACTERS) == strlen(word) && operand_accept(text, word);
}

bool operand_accept_numbered(const char **text, const char *prefix, int number, const char *suffix)
{
    char name[16];
    snprintf(name, sizeof name, "%s%d%s", prefix, number, suffix);
    return operand_accept_word(text, name);
}

bool operand_read_sum(const struct elf_file *file, const char **text, struct operand *operand)
{
    for (;;) {
        bool negative = operand_accept(text, "-");
        operand_accept(text, "+");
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
