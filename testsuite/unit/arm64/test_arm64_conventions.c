/* The convention must put each byte of a parameter where clang's own code takes it from. */
#include <dwarf.h>
#include <stdio.h>

#include "arch/arm64/registers.h"
#include "debuginfo/code/spills.h"
#include "testsuite/unit/arm64/samples.h"

static Dwarf_Die *die_of(const struct samples *samples, const char *function)
{
    return &place_of_entry(samples->debug, samples_symbol(samples, function), function).function->die;
}

static struct spilled_byte source_of(const struct passing *passing, uint64_t offset)
{
    for (const struct passed_part *part = passing->parts; part < passing->parts + passing->count; part++)
        if (offset - part->offset < part->size)
            return (struct spilled_byte){0, part->place, part->from + offset - part->offset};
    return (struct spilled_byte){.place = PASSED_NOWHERE};
}

static void compare_with_prologue(const void *data)
{
    const char *name = *(const char *const *)data;
    struct samples samples = samples_open(NULL);
    Dwarf_Die *function = die_of(&samples, name);
    die_each_child(parameter, function) {
        Dwarf_Attribute location;
        uint64_t size = (uint64_t)dwarf_type_of(samples.debug, parameter)->size;
        puts(dwarf_diename(parameter));
        CHECK(dwarf_attr(parameter, DW_AT_location, &location));
        struct passing promised = convention_parameter(samples.debug, CONVENTION_C, function, parameter);
        struct passing seen = spills_find(samples.debug, samples.elf, function,
                                          samples_symbol(&samples, name), &location, size);
        CHECK(promised.is_known && seen.is_known);
        CHECK_EQUAL(promised.by_reference, seen.by_reference);
        for (uint64_t i = 0; i < (seen.by_reference ? sizeof(uint64_t) : size); i++) {
            CHECK_EQUAL(source_of(&promised, i).place, source_of(&seen, i).place);
            CHECK_EQUAL(source_of(&promised, i).from, source_of(&seen, i).from);
        }
    }
}

#define PARAMETERS(name) UNIT_CASE(name, compare_with_prologue, char *const, #name)

PARAMETERS(scalars)
PARAMETERS(many_integers)
PARAMETERS(many_floats)
PARAMETERS(records)
PARAMETERS(record_that_does_not_fit)
PARAMETERS(homogeneous)
PARAMETERS(homogeneous_that_does_not_fit)
PARAMETERS(not_homogeneous)
PARAMETERS(unions_and_complex)
PARAMETERS(even_registers)
PARAMETERS(any_register)
PARAMETERS(aligned_on_the_stack)
PARAMETERS(result_in_memory)

/* From "Result return" in the standard */
UNIT_TEST(results)
{
    struct samples samples = samples_open(NULL);
    struct passing large = convention_result(samples.debug, die_of(&samples, "result_in_memory"));
    struct passing floats = convention_result(samples.debug, die_of(&samples, "result_in_vectors"));
    struct passing mixed = convention_result(samples.debug, die_of(&samples, "result_in_two_words"));
    CHECK(large.is_known && large.by_reference && large.parts[0].place == SAVED_X8);
    CHECK(floats.is_known && floats.count == 3 && source_of(&floats, 16).place == DWARF_V0 + 2);
    CHECK(mixed.is_known && source_of(&mixed, 0).place == 0 && source_of(&mixed, 8).place == 1);
}
