/* The registers by the names that scripts give them. */
#include "runtime/core/builtins.h"

/* Whether `name` is the three parts, which are packed as little-endian words. */
static bool is_spelt(const struct string *name, uint64_t before, uint64_t stem, uint64_t after)
{
    uint64_t word = after;
    for (int shift = 40; shift >= 0; shift -= 8)
        if (stem >> shift & 0xff)
            word = word << 8 | (stem >> shift & 0xff);
    return *(const word_t *)name->bytes == (before ? word << 8 | before : word);
}

/* The width in bytes that a name gives the register, or 0 if it is not one of its names. */
static uint64_t width_by_name(const struct string *name, uint64_t stem)
{
    bool is_numbered = (stem & 0xff) == 'r';
    bool has_x = stem >> 8 == 'x';
    if (is_spelt(name, is_numbered ? 0 : 'r', stem, 0))
        return 8;
    if (is_numbered ? is_spelt(name, 0, stem, 'd') : is_spelt(name, 'e', stem, 0))
        return 4;
    /* SystemTap takes "ax" and the like for the whole register, as the kernel does. */
    if (!is_numbered && is_spelt(name, 0, stem, 0))
        return 8;
    if (is_numbered)
        return is_spelt(name, 0, stem, 'w') ? 2 : is_spelt(name, 0, stem, 'b');
    return is_spelt(name, 0, has_x ? stem & 0xff : stem, 'l');
}

int64_t builtin_named_register(struct context *context, const struct string *name, int64_t is_signed)
{
    static const char STEMS[SAVED_WORDS][8] = {"r15", "r14", "r13", "r12", "bp",    "bx", "r11",
                                               "r10", "r9",  "r8",  "ax",  "cx",    "dx", "si",
                                               "di",  "",    "ip",  "",    "flags", "sp"};
    for (int64_t number = 0; number < SAVED_WORDS; number++) {
        uint64_t stem = *(const word_t *)STEMS[number];
        uint64_t width = stem ? width_by_name(name, stem) : 0;
        if (!width)
            continue;
        uint64_t top = (uint64_t)builtin_register(context, number) << (64 - 8 * width);
        return is_signed ? (int64_t)top >> (64 - 8 * width) : (int64_t)(top >> (64 - 8 * width));
    }
    error_raise(context, FAILURE_ERROR, "unknown register: ");
    error_add_text(context, name->bytes);
    return 0;
}
