/* The registers by the names that scripts give them. */
#include "runtime/core/builtins.h"

enum {
    UNKNOWN = -1
};

/* `name` is packed as a little-endian word. */
static int64_t general_number(uint64_t name)
{
    uint64_t first = (name >> 8 & 0xff) - '0';
    uint64_t second = (name >> 16) - '0';
    if (((name & 0xff) != 'x' && (name & 0xff) != 'w') || first > 9)
        return UNKNOWN;
    if (!(name >> 16))
        return (int64_t)first;
    return first && second <= 9 && first * 10 + second <= SAVED_X30 ? (int64_t)(first * 10 + second)
                                                                    : UNKNOWN;
}

int64_t builtin_named_register(struct context *context, const struct string *name, int64_t is_signed)
{
    static const char OTHERS[SAVED_WORDS - SAVED_X29][8] = {"fp", "lr", "sp", "pc", "pstate"};
    uint64_t word = *(const word_t *)name->bytes;
    int64_t number = general_number(word);
#pragma clang loop unroll(full)
    for (int64_t other = SAVED_X29; other < SAVED_WORDS; other++)
        number = word == *(const word_t *)OTHERS[other - SAVED_X29] ? other : number;
    if (number == UNKNOWN) {
        error_raise(context, FAILURE_ERROR, "unknown register: ");
        error_add_text(context, name->bytes);
        return 0;
    }
    int64_t value = builtin_register(context, number);
    if ((word & 0xff) != 'w')
        return value;
    return is_signed ? (int64_t)(int32_t)value : (int64_t)(uint32_t)value;
}
