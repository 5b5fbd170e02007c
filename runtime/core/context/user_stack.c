/* Unwinding the current thread's stack in user space, by the rules that tscript has drawn from
 * .eh_frame. */
#include "runtime/core/context/user_maps.h"

enum {
    WORD = 8,
    LONGEST_ADDRESS = 19, /* as text, with a space */
};

/* Eight digits, without a loop, which on BPF would cost a step for each. */
static inline uint64_t hex_digits(uint32_t value)
{
    const uint64_t ones = 0x0101010101010101;
    uint64_t spread = ((uint64_t)value << 16 | value) & 0x0000ffff0000ffff;
    spread = (spread << 8 | spread) & 0x00ff00ff00ff00ff;
    spread = (spread << 4 | spread) & 0x0f * ones;
    return __builtin_bswap64(spread + '0' * ones + ((spread + 6 * ones) >> 4 & ones) * ('a' - '0' - 10));
}

static inline void add_address(struct string *result, uint64_t address)
{
    uint64_t digits = 16;
#pragma clang loop unroll(full)
    for (uint64_t half = 8; half; half /= 2) {
        uint64_t zeros = address >> (64 - 4 * half) ? 0 : half;
        address <<= 4 * zeros;
        digits -= zeros;
    }
    char *next = result->bytes + result->length;
    *(word_t *)next = result->length ? ' ' | '0' << 8 | 'x' << 16 : '0' | 'x' << 8;
    next += result->length ? 3 : 2;
    *(word_t *)next = hex_digits((uint32_t)(address >> 32));
    *(word_t *)(next + WORD) = hex_digits((uint32_t)address);
    result->length = (uint64_t)(next - result->bytes) + digits;
}

/* A positive `depth` asks for only so many frames, which is then no truncation. With STACK_WHOLE_WITH_CUT,
 * the caller counts the truncations. */
COLD void builtin_user_stack(struct context *context, struct string *result, int64_t depth)
{
    const uint64_t *registers = user_registers(context);
    struct unwind_frame frame = {0};
    if (registers)
        frame = (struct unwind_frame){registers[SAVED_PC],
                                      registers[SAVED_SP],
                                      registers[SAVED_FRAME_POINTER],
                                      registers[SAVED_LINK],
                                      false,
                                      true};
    uint64_t pid = (uint64_t)builtin_pid(context);
    uint64_t left = depth > 0 ? (uint64_t)depth : core_settings.backtrace_limit;
    const struct user_mapping *mapping = NULL;
    bool may_wait = pid && user_maps()->patience;
    result->length = 0;
    for (; frame.pc && !frame.has_failed && left &&
           result->length + LONGEST_ADDRESS <= core_settings.string_limit;
         left--) {
        uint64_t inside = frame.pc - !frame.is_interrupted;
        if (!mapping || inside < mapping->low || inside >= mapping->high) {
            if (may_wait)
                maps_await(context, pid, inside);
            mapping = pid && !(inside >> MAPS_TAG_SHIFT) ? maps_find(context, pid, inside) : NULL;
        }
        add_address(result, frame.pc | (mapping ? (uint64_t)mapping->tag << MAPS_TAG_SHIFT : 0));
        const struct unwind_row *row =
            mapping ? maps_find_row(&image_of(mapping)->rules, sizeof *row, inside - mapping->low) : NULL;
        /* What a frame pointer leads to may be no address at all. */
        may_wait &= row && row->rule != RULE_NONE;
        unwind_step(context, &frame, row ? row->rule : RULE_NONE);
        /* A frame pointer of 0 ends the chain only in a file that is known to go without rules. */
        frame.has_failed |= !mapping && !frame.pc;
    }
    bool is_cut = frame.pc || frame.has_failed;
    enum stack_cut cut = frame.has_failed ? CUT_BY_FAILURE : CUT_AT_LIMIT;
    if (is_cut && depth == STACK_WHOLE)
        FETCH_AND_ADD(user_maps()->cuts[cut], 1);
    if (is_cut && depth == STACK_WHOLE_WITH_CUT &&
        result->length + LONGEST_ADDRESS <= core_settings.string_limit)
        add_address(result, cut);
    string_finish(result);
}

/* Where the word at `position` ends, with the spaces after it. */
int64_t builtin_stack_skip(struct context *context, const struct string *stack, int64_t position)
{
    (void)context;
    uint64_t next = (uint64_t)position;
    while (next < stack->length && stack->bytes[next] != ' ')
        next++;
    while (next < stack->length && stack->bytes[next] == ' ')
        next++;
    return (int64_t)next;
}
