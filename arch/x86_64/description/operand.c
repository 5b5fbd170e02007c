/* A marker's operands in AT&T syntax, such as `-96(%rbp,%rax,8)`. */
#include <string.h>

#include "arch/description/operand_text.h"
#include "arch/x86_64/description/parts.h"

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
            if (number < 8 ? operand_accept_word(text, NAMES[number][width])
                           : operand_accept_numbered(text, "r", number, SUFFIXES[width]))
                return number;
    return REGISTER_NONE;
}

static enum operand_kind read_register_operand(const char **text, struct operand *operand)
{
    static const char *const HIGH_BYTES[] = {"ah", "ch", "dh", "bh"};
    for (operand->base = 0; operand->base < REGISTER_COUNT; operand->base++) {
        if (operand_accept_numbered(text, "xmm", operand->base, ""))
            return OPERAND_VECTOR;
        operand->is_high_byte = operand->base < 4 && operand_accept_word(text, HIGH_BYTES[operand->base]);
        if (operand->is_high_byte)
            return OPERAND_REGISTER;
    }
    operand->base = read_register(text);
    return operand->base == REGISTER_NONE ? OPERAND_UNREADABLE : OPERAND_REGISTER;
}

static bool read_address(const struct elf_file *file, const char **text, struct operand *operand)
{
    if (!operand_read_sum(file, text, operand))
        return false;
    if (operand_accept(text, "(%rip)"))
        return operand->in_file;
    bool is_near = operand->number == (int32_t)operand->number;
    if (!operand_accept(text, "("))
        return operand->in_file || is_near;
    if (operand_accept(text, "%") && (operand->base = read_register(text)) == REGISTER_NONE)
        return false;
    if (operand_accept(text, ",%") && (operand->index = read_register(text)) == REGISTER_NONE)
        return false;
    if (operand_accept(text, ",")) {
        if (!**text || !strchr("1248", **text))
            return false;
        operand->scale = *(*text)++ - '0';
    }
    return operand_accept(text, ")") && operand->index != REGISTER_RSP && is_near &&
           !(operand->in_file && file->is_position_independent);
}

void x86_64_read_operand(const struct elf_file *file, const char **text, struct operand *operand)
{
    if (operand_accept(text, "$"))
        operand->kind = operand_read_sum(file, text, operand) ? OPERAND_CONSTANT : OPERAND_UNREADABLE;
    else if (operand_accept(text, "%"))
        operand->kind = read_register_operand(text, operand);
    else
        operand->kind = read_address(file, text, operand) ? OPERAND_MEMORY : OPERAND_UNREADABLE;
}
