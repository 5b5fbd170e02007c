/* Prints what the Description finds in a file of arm64's, for test_description.py. Addresses are in
 * hexadecimal.
 *
 *     describe exits|effects|operands|linkage|rules FILE */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "arch/arm64/description/effects.h"
#include "arch/arm64/unwind_rules.h"
#include "debuginfo/operand.h"
#include "testsuite/unit/arm64/samples.h"

static void print_exits(const struct samples *file, const struct frame *frame)
{
    struct function_outline outline = {.entry = frame->start,
                                       .ranges = {&(struct code_range){frame->start, frame->end}, 1, 1},
                                       .debug = file->debug};
    struct function_exits found = exits_find(file->arena, file->elf, &outline);
    printf("%" PRIx64 " %" PRIx64, frame->start, frame->end);
    vector_each(exit, &found.exits)
        printf(" %" PRIx64 ":%d", exit->address, exit->kind);
    putchar('\n');
}

static void print_effects(const struct samples *file, const struct frame *frame)
{
    struct instruction step;
    for (uint64_t at = frame->start; at < frame->end && instruction_read(file->elf, at, &step);
         at += INSTRUCTION_BYTES)
        printf("%" PRIx64 " %" PRIx64 " %" PRIx64 "\n", at, effects_of(&step).read,
               effects_of(&step).written);
}

/* Those that cannot be followed */
static void print_rules(const struct samples *file, const struct frame *frame)
{
    for (Dwarf_Addr at = frame->start, next = at; at<frame->end; at = next> at ? next : frame->end) {
        Dwarf_Frame *rules = debug_file_frame(file->debug, at);
        if (!rules || dwarf_frame_info(rules, NULL, &next, NULL) < 0 ||
            file->elf->arch->unwind_rule(rules, false) == UNWIND_IMPOSSIBLE)
            printf("%" PRIx64 " %" PRIx64 "\n", frame->start, at);
        free(rules);
    }
}

static void print_operands(const struct elf_file *elf)
{
    vector_each(marker, &elf->markers) {
        for (size_t i = 0; i < marker_operand_count(marker); i++) {
            struct operand operand = marker_operand(elf, marker, i);
            printf("%d %d %d %" PRId64 "\n", operand.kind, operand.is_signed ? -operand.size : operand.size,
                   operand.base, operand.number);
        }
    }
}

int main(int count, char **words)
{
    static const struct {
        const char *name;
        void (*print)(const struct samples *file, const struct frame *frame);
    } BY_FUNCTION[] = {{"exits", print_exits}, {"effects", print_effects}, {"rules", print_rules}};
    CHECK(count == 3);
    struct samples file = samples_open(words[2]);
    address_list starts = frame_starts(file.arena, file.elf);
    linkage_list entries = exits_linkage_table(file.arena, file.elf);
    struct frame frame;
    for (size_t i = 0; i < COUNT_OF(BY_FUNCTION); i++)
        vector_each(start, &starts)
            if (strcmp(words[1], BY_FUNCTION[i].name) == 0 && frame_find(file.elf, *start, &frame))
                BY_FUNCTION[i].print(&file, &frame);
    if (strcmp(words[1], "operands") == 0)
        print_operands(file.elf);
    vector_each(entry, &entries)
        if (strcmp(words[1], "linkage") == 0)
            printf("%" PRIx64 " %s\n", entry->address, entry->name);
    return 0;
}
