/* Unwinding the current thread's stack in user space, by the rules that the controller has drawn from
 * .eh_frame.
 *
 * Of the registers, only %rip, %rsp and %rbp are followed, which is enough for compiled code. */
#include "runtime/core/context/user_maps.h"

enum {
    WORD = 8,
    LONGEST_ADDRESS = 19, /* as text, with a space */
    LARGEST_FRAME = 1 << 23,
    /* In a ucontext. */
    SIGNAL_RBP = 120,
    SIGNAL_RSP = 160,
    SIGNAL_RIP = 168,
};

struct frame {
    uint64_t rip, rsp, rbp;
    uint64_t rdi; /* known only in the innermost frame, and 0 in the others */
    bool has_failed;
    bool is_interrupted; /* so %rip is not a return address, which may lie past its function */
};

static inline HOT uint64_t read_word(struct context *context, struct frame *frame, uint64_t address)
{
    uint64_t *word = &hit_of(context)->fetched;
    frame->has_failed |= !platform_read(context, SPACE_USER, word, address, WORD);
    return *word;
}

/* Leaves %rip at 0 in the outermost frame. */
static inline HOT void step(struct context *context, struct frame *frame, uint64_t rule)
{
    uint64_t way = rule & RULE_WAY_MASK;
    uint64_t offset = rule >> RULE_OFFSET_SHIFT;
    uint64_t rbp_words = rule >> RULE_RBP_SHIFT & RULE_RBP_MASK;
    uint64_t top = (way == UNWIND_RSP ? frame->rsp : frame->rbp) + offset;
    uint64_t rbp_place = rbp_words ? top - rbp_words * WORD : 0;
    uint64_t rdi = frame->rdi;
    frame->rdi = 0;
    if (rule == RULE_RETURN_IN_RDI && rdi) {
        frame->rip = rdi;
        frame->is_interrupted = false;
        return;
    }
    if (way == UNWIND_OUTERMOST || (way == UNWIND_NO_RULE && !frame->rbp)) {
        frame->has_failed = way == UNWIND_NO_RULE && frame->is_interrupted;
        frame->rip = 0;
        return;
    }
    if (way == UNWIND_NO_RULE || way == UNWIND_REALIGNED) {
        top = way == UNWIND_NO_RULE ? frame->rbp + 2 * (uint64_t)WORD
                                    : read_word(context, frame, frame->rbp - offset);
        rbp_place = frame->rbp;
        frame->has_failed |= top - frame->rsp - 1 >= LARGEST_FRAME || top % WORD;
    } else if (way == UNWIND_LINKAGE) {
        top = frame->rsp + (frame->rip % 16 >= 11 ? 2 * WORD : WORD);
    } else if (way == UNWIND_SIGNAL) {
        top = read_word(context, frame, frame->rsp + SIGNAL_RSP);
        rbp_place = frame->rsp + SIGNAL_RBP;
    }
    frame->has_failed |= way == UNWIND_IMPOSSIBLE;
    if (frame->has_failed)
        return;
    frame->rip = read_word(context, frame, way == UNWIND_SIGNAL ? frame->rsp + SIGNAL_RIP : top - WORD);
    if (rbp_place)
        frame->rbp = read_word(context, frame, rbp_place);
    frame->rsp = top;
    frame->is_interrupted = way == UNWIND_SIGNAL;
}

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

/* A `depth` that is not 0 asks for only so many frames, which is then no truncation. A negative one
 * asks for all, and leaves the counting to the caller: a truncated stack then ends with one more word, which
 * is its enum stack_cut. */
COLD void builtin_user_stack(struct context *context, struct string *result, int64_t depth)
{
    const uint64_t *registers = user_registers(context);
    struct frame frame = {0};
    if (registers)
        frame = (struct frame){registers[SAVED_RIP],
                               registers[SAVED_RSP],
                               registers[SAVED_RBP],
                               registers[SAVED_RDI],
                               false,
                               true};
    uint64_t pid = (uint64_t)builtin_pid(context);
    uint64_t left = depth > 0 ? (uint64_t)depth : core_settings.backtrace_limit;
    const struct user_mapping *mapping = NULL;
    result->length = 0;
    for (; frame.rip && !frame.has_failed && left &&
           result->length + LONGEST_ADDRESS <= core_settings.string_limit;
         left--) {
        uint64_t inside = frame.rip - !frame.is_interrupted;
        if (!mapping || inside < mapping->low || inside >= mapping->high)
            mapping = pid && !(inside >> MAPS_TAG_SHIFT) ? maps_find(pid, inside) : NULL;
        add_address(result, frame.rip | (mapping ? (uint64_t)mapping->tag << MAPS_TAG_SHIFT : 0));
        const struct unwind_row *row =
            mapping ? maps_find_row(&image_of(mapping)->rules, sizeof *row, inside - mapping->low) : NULL;
        step(context, &frame, row ? row->rule : UNWIND_NO_RULE);
        /* A frame pointer of 0 ends the chain only in a file that is known to go without rules. */
        frame.has_failed |= !mapping && !frame.rip;
    }
    bool is_cut = frame.rip || frame.has_failed;
    enum stack_cut cut = frame.has_failed ? CUT_BY_FAILURE : CUT_AT_LIMIT;
    if (is_cut && !depth)
        __sync_fetch_and_add(&user_maps()->cuts[cut], 1);
    if (is_cut && depth < 0 && result->length + LONGEST_ADDRESS <= core_settings.string_limit)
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
