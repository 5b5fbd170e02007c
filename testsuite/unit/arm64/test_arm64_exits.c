/* Reading functions' code. */
#include <stdio.h>
#include <string.h>

#include "arch/arm64/registers.h"
#include "debuginfo/operand.h"
#include "testsuite/unit/arm64/samples.h"

static struct function_exits exits_of(const struct samples *samples, const char *function)
{
    struct function_outline outline = samples_outline(samples, function);
    return exits_find(samples->arena, samples->elf, &outline);
}

static struct operand target_of(const struct samples *samples, const struct function_exit *exit)
{
    return marker_operand(samples->elf, &(struct marker){.operands = exit->target}, 0);
}

static void compare_with_markers(const void *name)
{
    static const char *const KINDS[] = {[EXIT_RETURN] = "return",
                                        [EXIT_TAIL_CALL] = "tail",
                                        [EXIT_INDIRECT] = "indirect",
                                        [EXIT_LOOP] = "loop"};
    struct samples samples = samples_open(NULL);
    struct function_outline outline = samples_outline(&samples, *(const char *const *)name);
    struct function_exits found = exits_find(samples.arena, samples.elf, &outline);
    size_t count = 0;
    CHECK(found.is_decoded && !found.overrun.address && !found.jumps_by_return && !found.parts.count);
    vector_each(marker, &samples.elf->markers) {
        if (!ranges_contain(&outline.ranges, marker->address))
            continue;
        CHECK(count < found.exits.count);
        const struct function_exit *exit = &found.exits.items[count++];
        CHECK_EQUAL(exit->address, marker->address);
        CHECK(strcmp(KINDS[exit->kind], marker->name) == 0);
        CHECK(exit->kind == EXIT_RETURN || target_of(&samples, exit).kind != OPERAND_UNREADABLE);
    }
    CHECK_EQUAL(found.exits.count, count);
}

#define MARKED(name) UNIT_CASE(exits_of_##name, compare_with_markers, char *const, #name)

MARKED(leaf)
MARKED(signed)
MARKED(branches)
MARKED(imports)
MARKED(calls)
MARKED(tables)
MARKED(constants)
MARKED(with_detour)
MARKED(stale_rules)
MARKED(outermost)

UNIT_TEST(a_cold_part_is_no_callee)
{
    struct samples samples = samples_open(NULL);
    struct function_exits found = exits_of(&samples, "split");
    CHECK(found.is_decoded && !found.exits.count && found.parts.count == 1);
    CHECK_EQUAL(found.parts.items[0], samples_symbol(&samples, "split_cold"));
}

UNIT_TEST(a_shared_epilogue_is_refused)
{
    struct samples samples = samples_open(NULL);
    CHECK(!exits_of(&samples, "outlined").is_decoded);
}

UNIT_TEST(running_on_into_the_next_function)
{
    struct samples samples = samples_open(NULL);
    struct function_exit overrun = exits_of(&samples, "runs_on").overrun;
    CHECK_EQUAL(overrun.address, samples_symbol(&samples, "runs_on") + INSTRUCTION_BYTES);
    CHECK_EQUAL(overrun.destination, samples_symbol(&samples, "run_into"));
    /* The opposite of `lo` is `hs`, whose code is 2. */
    CHECK_EQUAL(overrun.condition, TEST_FLAGS << CONDITION_TEST_SHIFT | 2 / 2 << CONDITION_DETAIL_SHIFT);
}

UNIT_TEST(imports_are_known_by_their_words)
{
    struct samples samples = samples_open(NULL);
    uint64_t slots[] = {elf_file_import_slot(samples.elf, "imported"),
                        elf_file_import_slot(samples.elf, "by_word")};
    struct function_exits found = exits_of(&samples, "imports");
    CHECK(slots[0] && slots[1] && found.exits.count == 2);
    CHECK_EQUAL(found.exits.items[0].slot, slots[0]);
    CHECK_EQUAL(target_of(&samples, &found.exits.items[0]).number, slots[0]);
    CHECK_EQUAL(found.exits.items[1].slot, slots[1]);

    size_t count = 0;
    struct branch branch = {.next = samples_symbol(&samples, "calls")};
    while (count < COUNT_OF(slots) && exits_read_branch(samples.elf, branch.next, &branch))
        if (branch.is_call)
            CHECK_EQUAL(branch.slot, slots[count++]);
    CHECK_EQUAL(count, COUNT_OF(slots));

    linkage_list entries = exits_linkage_table(samples.arena, samples.elf);
    count = 0;
    vector_each(entry, &entries)
        count += strcmp(entry->name, "imported") == 0 &&
                 entry->address - found.exits.items[0].destination <= INSTRUCTION_BYTES;
    CHECK_EQUAL(count, 1);
}

/* The loader's function for binding is in the third word of that section. */
UNIT_TEST(the_stub_for_binding)
{
    struct samples samples = samples_open(NULL);
    CHECK_EQUAL(exits_linkage_slot(samples.elf, elf_file_section(samples.elf, ".plt", NULL)),
                elf_file_section(samples.elf, ".got.plt", NULL) + 16);
}

UNIT_TEST(the_choices_of_a_resolver)
{
    static const char *const NAMES[] = {"leaf", "signed", "third_choice"};
    struct samples samples = samples_open(NULL);
    struct function_outline outline = samples_outline(&samples, "resolver");
    address_list choices = exits_resolver_choices(samples.arena, samples.elf, &outline);
    CHECK_EQUAL(choices.count, COUNT_OF(NAMES));
    for (size_t i = 0; i < COUNT_OF(NAMES); i++)
        CHECK_EQUAL(choices.items[i], samples_symbol(&samples, NAMES[i]));
}

UNIT_TEST(results_that_callers_read)
{
    static const char *const NAMES[] = {"result_ignored", "result_overwritten", "result_added",
                                        "result_tested",  "result_stored",      "result_compared"};
    struct samples samples = samples_open(NULL);
    for (size_t i = 0; i < COUNT_OF(NAMES); i++) {
        puts(NAMES[i]);
        CHECK_EQUAL(samples.elf->arch->calls.result_is_read(samples.elf, samples_symbol(&samples, NAMES[i])),
                    i >= 2);
    }
}
