/* The records that are the strings, lists, errors and enums of Go, Rust and C++. */
#include <dwarf.h>
#include <fnmatch.h>
#include <limits.h>
#include <string.h>

#include "debuginfo/debug_file.h"

enum {
    DEEPEST = 8
};

static const struct pattern {
    int language; /* 0 for C++, which has several numbers */
    enum ctype_meaning meaning;
    const char *name;
    const char *start, *length; /* members, with dots between those that are inside others */
} PATTERNS[] = {
    {DW_LANG_Go, MEANS_TEXT, "*", "str", "len"},
    {DW_LANG_Go, MEANS_LIST, "*", "array", "len"},
    {DW_LANG_Rust, MEANS_TEXT, "&?(mut )str", "data_ptr", "length"},
    {DW_LANG_Rust, MEANS_TEXT, "alloc::boxed::Box<str[,>]*", "data_ptr", "length"},
    {DW_LANG_Rust, MEANS_TEXT, "String", "vec.buf", "vec.len"},
    {DW_LANG_Rust, MEANS_LIST, "@(&?(mut )|alloc::boxed::Box<)[[]*", "data_ptr", "length"},
    {DW_LANG_Rust, MEANS_LIST, "Vec<*", "buf", "len"},
    {0, MEANS_TEXT, "basic_string<char,*", "_M_dataplus._M_p", "_M_string_length"},
    {0, MEANS_TEXT, "basic_string_view<char,*", "_M_str", "_M_len"},
};

static bool find_path(const struct ctype *record, const char *path, struct ctype_member *found)
{
    uint64_t offset = 0;
    for (char *rest = arena_printf(record->source->arena, "%s", path), *name; (name = strsep(&rest, "."));) {
        if (!ctype_find_member(record, name, found, NULL))
            return false;
        offset += found->bit_offset;
        record = found->type;
    }
    found->bit_offset = offset;
    return found->type;
}

/* Each release of Rust wraps a vector's pointer differently. */
static bool find_pointer(struct ctype_member *member, int depth)
{
    const struct ctype *type = member->type;
    ctype_member_list members =
        type->kind == CTYPE_RECORD && depth < DEEPEST ? type->source->members(type) : (ctype_member_list){0};
    vector_each(inner, &members) {
        if (find_pointer(inner, depth + 1)) {
            inner->bit_offset += member->bit_offset;
            *member = *inner;
            return true;
        }
    }
    return type->kind == CTYPE_POINTER;
}

static bool fit(const struct pattern *pattern, const struct ctype *record, Dwarf_Die *die,
                struct ctype_view *view)
{
    *view = (struct ctype_view){.meaning = pattern->meaning};
    if (!dwarf_diename(die) || fnmatch(pattern->name, dwarf_diename(die), FNM_EXTMATCH) != 0 ||
        !find_path(record, pattern->start, &view->start) ||
        !find_path(record, pattern->length, &view->length) || !find_pointer(&view->start, 0) ||
        view->length.type->kind != CTYPE_INTEGER)
        return false;
    die_each_child(parameter, die)
        if (pattern->meaning == MEANS_LIST && dwarf_tag(parameter) == DW_TAG_template_type_parameter &&
            dwarf_diename(parameter) && strcmp(dwarf_diename(parameter), "T") == 0)
            view->start.type =
                ctype_pointer_to(dwarf_type_of((struct debug_file *)record->source, parameter));
    return true;
}

static struct ctype_member member_of(struct debug_file *file, Dwarf_Die *die)
{
    const char *name = dwarf_diename(die);
    return (struct ctype_member){name ? name : "", dwarf_type_of(file, die),
                                 die_number(die, DW_AT_data_member_location) * CHAR_BIT, 0, 0};
}

static struct ctype_view read_variants(struct debug_file *file, Dwarf_Die *part)
{
    struct ctype_view view = {.meaning = MEANS_VARIANTS};
    die_each_child(die, part) {
        Dwarf_Die inner;
        Dwarf_Attribute number;
        if (dwarf_tag(die) == DW_TAG_member)
            view.length = member_of(file, die);
        if (dwarf_tag(die) != DW_TAG_variant || dwarf_child(die, &inner) != 0)
            continue;
        struct ctype_member variant = member_of(file, &inner);
        if (dwarf_attr(die, DW_AT_discr_value, &number)) {
            variant.value = attribute_constant(&number);
            vector_push(file->arena, &view.variants, variant);
        } else {
            view.otherwise = variant;
        }
    }
    return view;
}

struct ctype_view dwarf_view(const struct ctype *record)
{
    Dwarf_Die die = *(const Dwarf_Die *)record->handle;
    int language = die_language(&die);
    struct ctype_view view = {.meaning = MEANS_GO_ERROR};
    if (language == DW_LANG_Go && strcmp(record->name, "error") == 0 &&
        find_path(record, "tab", &view.start) && find_path(record, "data", &view.length))
        return view;
    language = language == DW_LANG_Go || language == DW_LANG_Rust ? language : 0;
    for (size_t i = 0; i < COUNT_OF(PATTERNS); i++)
        if (PATTERNS[i].language == language && fit(&PATTERNS[i], record, &die, &view))
            return view;
    die_each_child(part, &die)
        if (language == DW_LANG_Rust && dwarf_tag(part) == DW_TAG_variant_part)
            return read_variants((struct debug_file *)record->source, part);
    return (struct ctype_view){0};
}
