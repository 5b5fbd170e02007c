/* Finding a function's exits, for debuginfo/code/exits.h. */
#include <inttypes.h>
#include <stdlib.h>

#include "arch/arm64/description/effects.h"
#include "arch/arm64/description/parts.h"
#include "arch/description/rules.h"

struct search {
    struct arena *arena;
    const struct elf_file *elf;
    const struct function_outline *outline;
    struct code_range range; /* that is being read */
    /* Before version 15, LLVM did not say where a frame is given up. */
    bool rules_lack_epilogues;
    struct function_exits found;
};

typedef VECTOR(struct instruction) instruction_list;

/* Go and assembly keep constants among their code, and those can look like branches. */
static instruction_list read_code(const struct elf_file *elf, struct code_range range)
{
    instruction_list code = {0};
    struct instruction step;
    for (uint64_t at = range.start; at < range.end && instruction_read(elf, at, &step);
         at += INSTRUCTION_BYTES)
        vector_push(NULL, &code, step);
    vector_each(load, &code) {
        if (load->kind != INSTRUCTION_LITERAL || !code_range_has(range, load->target))
            continue;
        unsigned form = bits_of(load->word, 30, 2);
        size_t words = bits_of(load->word, 26, 1) ? (size_t)1 << form : 1 + (form == 1);
        size_t first = (load->target - range.start) / INSTRUCTION_BYTES;
        for (size_t i = first; i < first + words && i < code.count; i++)
            code.items[i] = (struct instruction){.address = code.items[i].address};
    }
    return code;
}

static bool has_frame(const struct search *search, uint64_t address)
{
    return exits_has_frame(search->elf, search->outline, address);
}

/* glibc's _start has no caller, but it has a stub that jumps to main(). */
static bool is_outermost(const struct search *search, uint64_t address)
{
    bool is_undefined = false;
    Dwarf_Frame *frame = exits_frame_at(search->outline, address);
    if (frame)
        rules_saved_below(frame, SAVED_X30, &is_undefined);
    free(frame);
    return is_undefined;
}

/* By how much it raises the stack pointer. */
static int64_t stack_change(const struct instruction *step)
{
    struct transfer transfer;
    struct addition addition;
    if (transfer_decode(step->word, &transfer))
        return transfer.base == REGISTER_SP ? transfer.advance : 0;
    return addition_decode(step->word, &addition) && addition.into == REGISTER_SP &&
                   addition.from == REGISTER_SP
               ? addition.number
               : 0;
}

/* The flags' test 7 always holds, as a test of the zero register does. */
static void set_condition(struct function_exit *exit, const struct instruction *branch, bool is_taken)
{
    uint32_t word = branch->word;
    unsigned number = bits_of(word, FIELD_D, 5);
    unsigned test = branch->kind == INSTRUCTION_IF_ZERO ? TEST_ZERO : TEST_BIT;
    unsigned detail =
        test == TEST_ZERO ? 32 * !bits_of(word, 31, 1) : bits_of(word, 31, 1) << 5 | bits_of(word, 19, 5);
    unsigned is_negated = bits_of(word, 24, 1);
    exit->tested = register_bit(number);
    if (branch->kind == INSTRUCTION_IF_FLAGS) {
        test = TEST_FLAGS;
        detail = bits_of(word, 1, 3);
        is_negated = detail != 7 && word & 1;
        number = 0;
        exit->tested = UINT64_C(1) << SAVED_PSTATE;
    } else if (number == REGISTER_SP) {
        test = TEST_FLAGS;
        detail = 7;
    }
    exit->condition = (is_negated ^ !is_taken) | test << CONDITION_TEST_SHIFT |
                      detail << CONDITION_DETAIL_SHIFT | number << CONDITION_REGISTER_SHIFT;
}

/* For the errata of the Cortex-A53, the linker moves an instruction to a stub, which jumps back. */
static bool is_detour(const struct search *search, const struct instruction *branch)
{
    struct instruction moved;
    struct instruction back;
    return branch->kind == INSTRUCTION_JUMP && instruction_read(search->elf, branch->target, &moved) &&
           instruction_goes_on(&moved) &&
           instruction_read(search->elf, branch->target + INSTRUCTION_BYTES, &back) &&
           back.kind == INSTRUCTION_JUMP && back.target == branch->address + INSTRUCTION_BYTES;
}

/* With -Oz, LLVM lets functions share the code that gives up their frames. */
static bool is_epilogue(const struct elf_file *elf, uint64_t address)
{
    struct instruction step;
    for (; instruction_read(elf, address, &step) && instruction_goes_on(&step) &&
           !instruction_is_conditional(&step);
         address += INSTRUCTION_BYTES)
        if (effects_of(&step).written & register_bit(REGISTER_SP))
            return stack_change(&step) > 0;
    return false;
}

/* Where the rules at the jump may be out of date, those at its target tell a function from a part of this
 * one. */
static void note_direct(struct search *search, const struct instruction *branch)
{
    struct function_exit exit = {
        .address = branch->address, .kind = EXIT_TAIL_CALL, .destination = branch->target};
    if (exit.destination == search->found.entry)
        exit.kind = EXIT_LOOP;
    else if (ranges_contain(&search->outline->ranges, exit.destination) || is_detour(search, branch) ||
             is_outermost(search, exit.address))
        return;
    exit.slot = exits_linkage_slot(search->elf, exit.destination);
    if (exit.kind != EXIT_LOOP && !exit.slot && has_frame(search, exit.address)) {
        if (has_frame(search, exit.destination)) {
            vector_push(search->arena, &search->found.parts, exit.destination);
            return;
        }
        search->found.is_decoded &= !is_epilogue(search->elf, exit.destination);
    }
    if (branch->kind != INSTRUCTION_JUMP)
        set_condition(&exit, branch, true);
    exit.target = exit.slot ? arena_printf(search->arena, "8@[" LOAD_BIAS "+%" PRIu64 "]", exit.slot)
                            : exits_direct_target(search->arena, exit.destination);
    vector_push(search->arena, &search->found.exits, exit);
}

/* A `switch` adds a table's entry to the address of one of the function's own instructions. */
static bool goes_by_table(const struct search *search, const struct instruction *branch)
{
    struct instruction writer;
    uint64_t start = search->range.start;
    return effects_find_writer(search->elf, start, branch->address, general_field(branch->word, FIELD_N),
                               &writer) &&
           (writer.word & 0xff000000) == 0x8b000000 && /* add, of two registers */
           effects_find_writer(search->elf, start, writer.address, general_field(writer.word, FIELD_N),
                               &writer) &&
           writer.kind == INSTRUCTION_ADDRESS && !(writer.word >> 31) &&
           ranges_contain(&search->outline->ranges, writer.target);
}

static bool follows_epilogue(const struct search *search, const struct instruction *branch)
{
    struct instruction writer;
    return effects_find_writer(search->elf, search->range.start, branch->address, REGISTER_SP, &writer) &&
           stack_change(&writer) > 0;
}

/* One too many does no harm, as each hit looks at where it leads. */
static void note_indirect(struct search *search, const struct instruction *branch)
{
    unsigned number = general_field(branch->word, FIELD_N);
    if (number == REGISTER_ZERO || goes_by_table(search, branch) ||
        (has_frame(search, branch->address) && !search->rules_lack_epilogues &&
         !follows_epilogue(search, branch)))
        return;
    vector_push(
        search->arena, &search->found.exits,
        (struct function_exit){.address = branch->address,
                               .kind = EXIT_INDIRECT,
                               .target = arena_printf(search->arena, "8@x%u", number),
                               .slot = arm64_slot_of_branch(search->elf, search->range.start, branch)});
}

/* `retaa` and `retab` name no register. Where `ret` names another than x30, that does not have the return
 * address. */
static void note_return(struct search *search, const struct instruction *step)
{
    vector_push(search->arena, &search->found.exits, (struct function_exit){.address = step->address});
    search->found.jumps_by_return |=
        !bits_of(step->word, 11, 1) && general_field(step->word, FIELD_N) != SAVED_X30;
}

static bool is_padding(const struct instruction *step)
{
    return step->word == 0xd503201f;
}

/* Assembly may run on into the next function, past the padding. */
static void note_overrun(struct search *search, const struct instruction *last)
{
    struct function_exit exit = {.address = last->address, .kind = EXIT_TAIL_CALL};
    if (instruction_is_conditional(last))
        set_condition(&exit, last, false);
    struct instruction step;
    for (uint64_t at = search->range.end; instruction_read(search->elf, at, &step); at += INSTRUCTION_BYTES) {
        if (!is_padding(&step)) {
            exits_note_overrun(search->arena, &search->found, exit, at);
            return;
        }
    }
}

static void search_range(struct search *search)
{
    instruction_list code = read_code(search->elf, search->range);
    const struct instruction *last = NULL;
    search->found.is_decoded &= code.count * INSTRUCTION_BYTES == search->range.end - search->range.start;
    vector_each(step, &code)
        search->rules_lack_epilogues |= step->kind == INSTRUCTION_RETURN && has_frame(search, step->address);
    vector_each(step, &code) {
        if (step->kind == INSTRUCTION_RETURN)
            note_return(search, step);
        else if (step->kind == INSTRUCTION_INDIRECT_JUMP)
            note_indirect(search, step);
        else if (step->kind == INSTRUCTION_JUMP || instruction_is_conditional(step))
            note_direct(search, step);
        last = is_padding(step) ? last : step;
    }
    if (search->found.is_decoded && last && instruction_goes_on(last) &&
        !has_frame(search, vector_last(&code).address))
        note_overrun(search, last);
    free(code.items);
}

/* Go starts a function by loading the limit in its goroutine, at [x28, 16]. It compares with that, and then
 * has a `b.ls`. */
static uint64_t skip_stack_check(const struct elf_file *elf, struct code_range range)
{
    enum {
        LONGEST_CHECK = 8,
        LIMIT_OFFSET = 16,
        LOWER_OR_SAME = 9
    };
    struct instruction step;
    struct transfer load;
    if (!instruction_read(elf, range.start, &step) || !transfer_decode(step.word, &load) ||
        load.base != SAVED_X28 || load.offset != LIMIT_OFFSET)
        return range.start;
    for (int i = 0; i < LONGEST_CHECK && instruction_read(elf, step.address + INSTRUCTION_BYTES, &step) &&
                    step.address < range.end;
         i++)
        if (step.kind == INSTRUCTION_IF_FLAGS && bits_of(step.word, 0, 4) == LOWER_OR_SAME)
            return step.address + INSTRUCTION_BYTES;
    return range.start;
}

/* A load by a base may fault, and is how Go checks for nil. */
static bool builds_go_operand(const struct instruction *step)
{
    return effects_of(step).written == register_bit(SAVED_X27) &&
           !transfer_decode(step->word, &(struct transfer){0});
}

/* Go's assembler builds a large constant or address in x27, and then has one instruction that uses it. A
 * goroutine that is preempted in between starts again from the first, so the site goes on the last. */
uint64_t arm64_go_site(const struct elf_file *elf, uint64_t address)
{
    enum {
        LONGEST_SEQUENCE = 6 /* as the runtime's isAsyncSafePoint() has it */
    };
    struct instruction step;
    for (uint64_t i = 0;
         i < LONGEST_SEQUENCE && instruction_read(elf, address + i * INSTRUCTION_BYTES, &step); i++)
        if (!builds_go_operand(&step))
            return effects_of(&step).read & register_bit(SAVED_X27) ? step.address : address;
    return address;
}

struct function_exits arm64_find_exits(struct arena *arena, const struct elf_file *elf,
                                       const struct function_outline *outline)
{
    struct search search = {.arena = arena,
                            .elf = elf,
                            .outline = outline,
                            .found = {.entry = outline->entry, .is_decoded = true}};
    if (outline->ranges.count && outline->convention != CONVENTION_C)
        search.found.entry = skip_stack_check(elf, outline->ranges.items[0]);
    vector_each(range, &outline->ranges) {
        search.range = *range;
        search_range(&search);
    }
    if (!search.found.is_decoded)
        search.found.exits.count = 0;
    return search.found;
}
