/* libFuzzer's entry to what makes sense of DWARF: places, inlined calls, types, the ways in which parameters
 * are passed, and thread-local variables. An input is a program. */
#include <dwarf.h>

#include "debuginfo/code/exits.h"
#include "debuginfo/code/source_frames.h"
#include "debuginfo/code/spills.h"
#include "debuginfo/code/thread_locals.h"
#include "debuginfo/convention.h"
#include "testsuite/fuzz/files.h"

enum {
    MOST_PLACES = 50
};

static void check_variable(struct debug_file *file, const struct elf_file *elf, struct instance *function,
                           Dwarf_Die *variable)
{
    const struct ctype *type = dwarf_type_of(file, variable);
    Dwarf_Attribute location;
    if (type && type->kind == CTYPE_RECORD) {
        ctype_view_of(ctype_complete(type));
        ctype_find_member(ctype_complete(type), "absent", &(struct ctype_member){0}, &(text_list){0});
    }
    convention_parameter(file, instance_convention(file, function), &function->die, variable);
    if (type && dwarf_attr(variable, DW_AT_location, &location))
        spills_find(file, elf, &function->die, function->entry, &location,
                    (uint64_t)ctype_complete(type)->size);
}

static void check_places(struct debug_file *file, const struct elf_file *elf)
{
    struct place_pattern pattern;
    REQUIRE(place_pattern_parse(file->arena, "*@*:*", &pattern, &(struct problem){0}));
    places_of_lines(file, &pattern);
    places_of_labels(file, &pattern, "*");
    place_list places = places_of_functions(file, &(struct place_pattern){.function = "*"}, PLACES_ALL);
    struct source_index *index = source_index_of(file);
    for (size_t i = 0; i < places.count && i < MOST_PLACES; i++) {
        struct instance *function = places.items[i].function;
        struct function_outline outline = exits_outline(file, elf, function->host);
        exits_find(file->arena, elf, &outline);
        if (index)
            source_frames_at(index, file->arena, places.items[i].address);
        if (!function->die.addr || instance_is_inlined(function))
            continue;
        die_each_child(child, &function->die)
            if (dwarf_tag(child) == DW_TAG_formal_parameter)
                check_variable(file, elf, function, child);
    }
    die_list variables = dwarf_find_placeless_globals(file, "own");
    vector_each(variable, &variables)
        thread_local_of_die(file, variable, &(uint64_t){0});
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    unsetenv("DEBUGINFOD_URLS");
    struct arena arena = {0};
    struct problem problem;
    const char *path = fuzz_take_file(&arena, &(struct fuzz_input){data, size}, "program");
    struct elf_file *elf = path ? elf_file_open(path, &problem) : NULL;
    struct debug_file *file = elf ? debug_file_open(&arena, path, NULL, true, &problem) : NULL;
    if (file) {
        check_places(file, elf);
        debug_file_close(file);
    }
    elf_file_close(elf);
    fuzz_empty_folder();
    arena_free(&arena);
    return 0;
}
