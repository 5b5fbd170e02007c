/* What the Description packs into a word, the image must follow: the rules of frames, and the conditions of
 * exits. */
#define FOREIGN_NUMBERS "arch/arm64/core/numbers.h"

#include <stdlib.h>

#include "arch/arm64/description/effects.h"
#include "arch/arm64/unwind_rules.h"
#include "runtime/core/core.h"
#include "testsuite/unit/arm64/samples.h"

enum {
    STACK_BYTES = 1 << 16,
    STACK_START = 0x7000000,
    CALLER_SP = STACK_START + STACK_BYTES - 1024,
    CALLER_FRAME_POINTER = CALLER_SP + 64,
    RETURN_ADDRESS = 0x123450,
};

static const uint64_t SIGNATURE = UINT64_C(0x5a) << 48;
static uint64_t stack[STACK_BYTES / sizeof(uint64_t)];

static uint64_t *word_at(uint64_t address)
{
    CHECK(address - STACK_START < STACK_BYTES);
    return &stack[(address - STACK_START) / sizeof *stack];
}

bool platform_read(struct context *context, uint64_t space, void *into, uint64_t address, uint64_t size)
{
    (void)context, (void)space;
    if (address - STACK_START < STACK_BYTES)
        memcpy(into, word_at(address), size);
    return address - STACK_START < STACK_BYTES;
}

static uint32_t rule_at(const struct samples *samples, uint64_t address)
{
    const struct arch *arch = samples->elf->arch;
    known_rule_list known = arch->known_rules(samples->arena, samples->elf);
    vector_each(range, &known)
        if (address >= range->start && address < range->end)
            return range->rule;
    Dwarf_Frame *frame = debug_file_frame(samples->debug, address);
    CHECK(frame);
    uint32_t rule = arch->unwind_rule(frame, false);
    free(frame);
    return rule;
}

static void step_by(struct unwind_frame *frame, uint32_t rule)
{
    static struct context context;
    unwind_step(&context, frame, rule);
}

static void check_is_caller(const struct unwind_frame *frame)
{
    CHECK(!frame->has_failed && !frame->is_interrupted);
    CHECK_EQUAL(frame->pc, RETURN_ADDRESS);
    CHECK_EQUAL(frame->sp, CALLER_SP);
    CHECK_EQUAL(frame->frame_pointer, CALLER_FRAME_POINTER);
}

/* Enough of a processor for prologues and epilogues */
static void run(uint64_t *registers, const struct instruction *step)
{
    struct transfer transfer;
    struct addition addition;
    if (transfer_decode(step->word, &transfer) && transfer.base == REGISTER_SP) {
        uint64_t *place = word_at(registers[REGISTER_SP] + (uint64_t)transfer.offset);
        for (unsigned i = 0; i < transfer.count; i++)
            *(transfer.is_load ? &registers[transfer.registers[i]] : &place[i]) =
                transfer.is_load ? place[i] : registers[transfer.registers[i]];
        registers[REGISTER_SP] += (uint64_t)transfer.advance;
    } else if (addition_decode(step->word, &addition)) {
        registers[addition.into] = registers[addition.from] + (uint64_t)addition.number;
    } else if ((step->word & 0xffffff3f) == 0xd503233f) { /* paciasp, autiasp and their kin */
        registers[SAVED_X30] ^= SIGNATURE;
    } else {
        for (unsigned i = 0; i < REGISTER_COUNT; i++)
            registers[i] = effects_of(step).written >> i & 1 ? 0xbad : registers[i];
    }
}

/* With `is_after_guess`, only at the calls, as if their callee had no rules. */
static void unwind_at_each_instruction(const struct samples *samples, uint64_t address, bool is_after_guess)
{
    uint64_t registers[REGISTER_COUNT] = {
        [SAVED_X29] = CALLER_FRAME_POINTER, [SAVED_X30] = RETURN_ADDRESS, [REGISTER_SP] = CALLER_SP};
    struct instruction step;
    do {
        CHECK(instruction_read(samples->elf, address, &step));
        struct unwind_frame frame = {.pc = address,
                                     .sp = registers[REGISTER_SP],
                                     .frame_pointer = registers[SAVED_X29],
                                     .link = registers[SAVED_X30],
                                     .is_interrupted = true};
        if (is_after_guess && step.kind == INSTRUCTION_CALL) {
            frame.frame_pointer = frame.sp -= 160;
            memcpy(word_at(frame.sp), (uint64_t[]){registers[SAVED_X29], address | SIGNATURE},
                   2 * sizeof(uint64_t));
            step_by(&frame, UNWIND_NO_RULE);
            CHECK_EQUAL(frame.pc, address);
        }
        step_by(&frame, rule_at(samples, address));
        check_is_caller(&frame);
        run(registers, &step);
        address += INSTRUCTION_BYTES;
    } while (instruction_goes_on(&step) || step.kind == INSTRUCTION_CALL);
}

struct sample {
    const char *function;
    bool is_after_guess;
};

static void walk_through(const void *data)
{
    const struct sample *sample = data;
    struct samples samples = samples_open(NULL);
    unwind_at_each_instruction(&samples, samples_symbol(&samples, sample->function), sample->is_after_guess);
}

#define FRAME(name) UNIT_CASE(name, walk_through, struct sample, #name, false)
#define WITH_POINTER(name) \
    FRAME(name) UNIT_CASE(name##_after_code_without_rules, walk_through, struct sample, #name, true)

FRAME(leaf)
FRAME(frame_without_pointer)
WITH_POINTER(frame_of_gcc)
WITH_POINTER(large_frame_of_gcc)
WITH_POINTER(frame_of_clang)

UNIT_TEST(the_linkage_table)
{
    struct samples samples = samples_open(NULL);
    unwind_at_each_instruction(&samples, elf_file_section(samples.elf, ".plt", NULL), false);
    unwind_at_each_instruction(&samples, exits_linkage_table(samples.arena, samples.elf).items[0].address,
                               false);
}

/* As cmd/compile/abi-internal.md draws it */
UNIT_TEST(a_frame_of_go)
{
    struct unwind_frame frame = {.sp = CALLER_SP - 4096};
    *word_at(frame.sp) = RETURN_ADDRESS;
    *word_at(frame.sp - 8) = CALLER_FRAME_POINTER;
    step_by(&frame, arch_by_name("arm64")->frame_rule(4096));
    check_is_caller(&frame);
}

/* A siginfo has 128 bytes, and glibc's ucontext_t has its registers 184 bytes in. */
UNIT_TEST(a_signal_in_a_leaf)
{
    struct samples samples = samples_open(NULL);
    struct unwind_frame frame = {.sp = STACK_START};
    uint64_t leaf = samples_symbol(&samples, "leaf");
    memcpy(word_at(STACK_START + 128 + 184) + SAVED_X29,
           (uint64_t[]){CALLER_FRAME_POINTER, RETURN_ADDRESS, CALLER_SP, leaf}, 4 * sizeof(uint64_t));
    step_by(&frame, rule_at(&samples, samples_symbol(&samples, "__kernel_rt_sigreturn") - 1));
    CHECK(frame.is_interrupted && frame.pc == leaf);
    step_by(&frame, rule_at(&samples, leaf));
    check_is_caller(&frame);
}

UNIT_TEST(the_ends_of_a_stack)
{
    struct samples samples = samples_open(NULL);
    const struct unwind_frame outer = {.pc = 1, .sp = CALLER_SP, .frame_pointer = CALLER_FRAME_POINTER};
    struct unwind_frame frame = outer;
    step_by(&frame, rule_at(&samples, samples_symbol(&samples, "outermost")));
    CHECK(!frame.pc && !frame.has_failed);
    frame = outer;
    step_by(&frame, rule_at(&samples, samples_symbol(&samples, "leaf")));
    CHECK(frame.has_failed);
}

UNIT_TEST(what_code_shows_without_its_rules)
{
    static const char *const NAMES[] = {"leaf", "frame_of_gcc", "frame_without_pointer"};
    struct samples samples = samples_open(NULL);
    const uint32_t rules[] = {rule_at(&samples, samples_symbol(&samples, "leaf")), UNWIND_NO_RULE,
                              UNWIND_IMPOSSIBLE};
    for (size_t i = 0; i < COUNT_OF(NAMES); i++) {
        struct code_range range = samples_outline(&samples, NAMES[i]).ranges.items[0];
        CHECK_EQUAL(samples.elf->arch->bare_rule(samples.elf, range.start, range.end), rules[i]);
    }
}

/* The flags are those of `cmp a, b`, and x5 has `a`. */
static void compare_conditions(const struct function_exits *found, uint64_t a, uint64_t b)
{
    int64_t difference;
    int64_t left = (int64_t)a;
    int64_t right = (int64_t)b;
    bool overflows = __builtin_sub_overflow(left, right, &difference);
    bool is_negative = difference < 0;
    const bool taken[] = {
        a == b,      a != b,  a >= b, a < b,         is_negative,      !is_negative,     overflows,
        !overflows,  (a > b), a <= b, left >= right, (left < right),   (left > right),   left <= right,
        true,        true,    a == 0, a != 0,        (uint32_t)a == 0, (uint32_t)a != 0, left >= 0,
        a >> 32 & 1, a & 1,   true,   false};
    CHECK_EQUAL(found->exits.count, COUNT_OF(taken));
    for (size_t i = 0; i < COUNT_OF(taken); i++) {
        const struct function_exit *exit = &found->exits.items[i];
        uint64_t registers[SAVED_PSTATE + 1] = {
            [5] = a,
            [SAVED_PSTATE] = (uint64_t)(is_negative << 3 | (a == b) << 2 | (a >= b) << 1 | overflows) << 28};
        for (size_t number = 0; number < COUNT_OF(registers); number++)
            registers[number] = exit->tested >> number & 1 ? registers[number] : ~registers[number];
        CHECK_EQUAL(branch_is_taken(registers, exit->condition), taken[i]);
    }
}

UNIT_TEST(conditions_agree_with_c)
{
    static const uint64_t VALUES[] = {0, 1, 2, UINT64_C(1) << 32, INT64_MAX, (uint64_t)INT64_MIN, UINT64_MAX};
    struct samples samples = samples_open(NULL);
    struct function_outline outline = samples_outline(&samples, "conditions");
    struct function_exits found = exits_find(samples.arena, samples.elf, &outline);
    for (size_t i = 0; i < COUNT_OF(VALUES) * COUNT_OF(VALUES); i++)
        compare_conditions(&found, VALUES[i / COUNT_OF(VALUES)], VALUES[i % COUNT_OF(VALUES)]);
}
