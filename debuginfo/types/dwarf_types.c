/* Types from DWARF, and the index by which they, global variables and constants are found by name. */
#include "debuginfo/debug_file.h"

#include <dwarf.h>
#include <string.h>

#include "debuginfo/symbol_names.h"

enum {
    DEEPEST = 64, /* a corrupt file can have a type that contains itself */
    MOST_DIMENSIONS = 16,
};

const char *die_text(Dwarf_Die *die, unsigned attribute)
{
    Dwarf_Attribute storage;
    return dwarf_formstring(dwarf_attr_integrate(die, attribute, &storage));
}

uint64_t die_number(Dwarf_Die *die, unsigned attribute)
{
    Dwarf_Attribute storage;
    Dwarf_Attribute *found = dwarf_attr_integrate(die, attribute, &storage);
    Dwarf_Word number;
    bool flag;
    if (dwarf_formudata(found, &number) == 0)
        return number;
    return dwarf_formflag(found, &flag) == 0 && flag;
}

/* dwarf_decl_file() does not know that DWARF 5 has a file number 0. */
const char *die_file(Dwarf_Die *die)
{
    Dwarf_Attribute attribute;
    Dwarf_Word number;
    Dwarf_Die unit;
    Dwarf_Files *files;
    size_t count;
    if (dwarf_formudata(dwarf_attr_integrate(die, DW_AT_decl_file, &attribute), &number) != 0 ||
        !dwarf_cu_die(attribute.cu, &unit, NULL, NULL, NULL, NULL, NULL, NULL) ||
        dwarf_getsrcfiles(&unit, &files, &count) != 0 || number >= count)
        return NULL;
    return dwarf_filesrc(files, number, NULL, NULL);
}

int die_language(Dwarf_Die *die)
{
    Dwarf_Die unit;
    return dwarf_diecu(die, &unit, NULL, NULL) ? dwarf_srclang(&unit) : -1;
}

int64_t attribute_constant(Dwarf_Attribute *attribute)
{
    Dwarf_Sword with_sign = 0;
    Dwarf_Word without = 0;
    unsigned form = dwarf_whatform(attribute);
    if (form == DW_FORM_sdata || form == DW_FORM_implicit_const)
        dwarf_formsdata(attribute, &with_sign);
    else
        dwarf_formudata(attribute, &without);
    return with_sign | (int64_t)without;
}

static int64_t die_constant(Dwarf_Die *die, unsigned attribute)
{
    Dwarf_Attribute storage;
    return dwarf_attr(die, attribute, &storage) ? attribute_constant(&storage) : 0;
}

static bool is_record(int tag)
{
    return tag == DW_TAG_structure_type || tag == DW_TAG_class_type || tag == DW_TAG_union_type;
}

/* ---- Conversion ---- */

static const struct ctype *type_of(struct debug_file *file, Dwarf_Die *owner, int depth);

static void describe_array(struct debug_file *file, Dwarf_Die *die, struct ctype *into, int depth)
{
    int64_t counts[MOST_DIMENSIONS] = {0};
    size_t dimensions = 0;
    die_each_child(range, die) {
        if (dwarf_tag(range) != DW_TAG_subrange_type || dimensions == MOST_DIMENSIONS)
            continue;
        Dwarf_Attribute attribute;
        Dwarf_Word last;
        bool has_last = dwarf_formudata(dwarf_attr(range, DW_AT_upper_bound, &attribute), &last) == 0;
        counts[dimensions++] = (int32_t)(has_last ? last + 1 : die_number(range, DW_AT_count));
    }
    const struct ctype *element = type_of(file, die, depth);
    for (size_t i = dimensions ? dimensions : 1; i-- > 0;) {
        int64_t count = counts[i] > 0 && element->size <= INT32_MAX ? counts[i] : 0;
        *into = (struct ctype){.kind = CTYPE_ARRAY,
                               .name = arena_printf(file->arena, "%s[]", element->name),
                               .size = count * element->size,
                               .is_vector = dwarf_hasattr(die, DW_AT_GNU_vector),
                               .target = element,
                               .count = count,
                               .source = &file->types};
        element = arena_copy(file->arena, into, sizeof *into);
    }
}

static void describe_base(Dwarf_Die *die, struct ctype *into)
{
    uint64_t encoding = die_number(die, DW_AT_encoding);
    into->kind = encoding == DW_ATE_float || encoding == DW_ATE_complex_float ? CTYPE_FLOAT : CTYPE_INTEGER;
    if (encoding == DW_ATE_float)
        into->float_form = ctype_float_form(into->name, into->size);
    into->is_complex =
        encoding == DW_ATE_complex_float || encoding == DW_ATE_lo_user; /* GCC's, of integers */
    into->is_signed = encoding == DW_ATE_signed || encoding == DW_ATE_signed_char;
    into->is_character = strcmp(into->name, "char") == 0 && into->size == 1;
}

static void describe_tagged(struct debug_file *file, Dwarf_Die *die, struct ctype *into, int depth)
{
    int tag = dwarf_tag(die);
    const char *name = dwarf_diename(die);
    const char *keyword = tag == DW_TAG_union_type ? "union" : "struct";
    into->kind = is_record(tag) ? CTYPE_RECORD : CTYPE_ENUM;
    if (tag == DW_TAG_class_type || tag == DW_TAG_enumeration_type)
        keyword = tag == DW_TAG_class_type ? "class" : "enum";
    into->name = arena_printf(file->arena, "%s %s", keyword, name ? name : "{...}");
    if (is_record(tag))
        into->tag = dwarf_hasattr(die, DW_AT_declaration) ? name : NULL;
    else
        into->is_signed = !dwarf_hasattr(die, DW_AT_type) || type_of(file, die, depth)->is_signed;
}

static const struct ctype *convert(struct debug_file *file, Dwarf_Die *die, int depth)
{
    struct arena *arena = file->arena;
    struct ctype *type = arena_new(arena, struct ctype);
    *type = (struct ctype){.name = "void", .source = &file->types};
    if (!die || depth++ > DEEPEST)
        return type;
    Dwarf_Attribute attribute;
    Dwarf_Die elsewhere;
    if (dwarf_formref_die(dwarf_attr(die, DW_AT_signature, &attribute), &elsewhere))
        return convert(file, &elsewhere, depth);
    int tag = dwarf_tag(die);
    const char *name = dwarf_diename(die);
    type->name = name ? name : "?";
    type->size = dwarf_bytesize(die) > 0 ? dwarf_bytesize(die) : 0;
    type->handle = arena_copy(arena, die, sizeof *die);
    if (tag == DW_TAG_base_type) {
        describe_base(die, type);
    } else if (is_record(tag) || tag == DW_TAG_enumeration_type) {
        describe_tagged(file, die, type, depth);
    } else if (tag == DW_TAG_array_type) {
        describe_array(file, die, type, depth);
    } else if (tag == DW_TAG_subroutine_type) {
        *type = (struct ctype){.kind = CTYPE_FUNCTION, .name = "function", .source = &file->types};
    } else if (tag == DW_TAG_reference_type || tag == DW_TAG_rvalue_reference_type) {
        *type = *ctype_pointer_to(type_of(file, die, depth));
        type->name = arena_printf(arena, "%s&", type->target->name);
        type->is_reference = true;
    } else if (tag == DW_TAG_pointer_type || tag == DW_TAG_ptr_to_member_type ||
               tag == DW_TAG_unspecified_type) {
        *type = *ctype_pointer_to(type_of(file, die, depth));
    } else {
        *type = *type_of(file, die, depth);
        type->is_const |= tag == DW_TAG_const_type;
        if (tag == DW_TAG_const_type && type->kind != CTYPE_ARRAY)
            type->name = arena_printf(arena, "%s const", type->name);
        else if (name)
            type->name = name;
    }
    return type;
}

static const struct ctype *type_of(struct debug_file *file, Dwarf_Die *owner, int depth)
{
    Dwarf_Attribute attribute;
    Dwarf_Die die;
    return convert(file, dwarf_formref_die(dwarf_attr_integrate(owner, DW_AT_type, &attribute), &die), depth);
}

const struct ctype *dwarf_type_of(struct debug_file *file, Dwarf_Die *die)
{
    return type_of(file, die, 0);
}

/* False for a virtual base, whose place only the running program knows. */
static bool place_member(Dwarf_Die *die, struct ctype_member *member)
{
    Dwarf_Attribute attribute;
    Dwarf_Op *operations;
    size_t count;
    Dwarf_Word bytes = 0;
    if (dwarf_attr(die, DW_AT_data_member_location, &attribute) && dwarf_formudata(&attribute, &bytes) != 0) {
        if (dwarf_getlocation(&attribute, &operations, &count) != 0 || count != 1 ||
            operations->atom != DW_OP_plus_uconst)
            return false;
        bytes = operations->number;
    }
    member->bit_size = die_number(die, DW_AT_bit_size);
    member->bit_offset = bytes * 8 + die_number(die, DW_AT_data_bit_offset);
    /* The older way counts from the most significant bit of a storage unit. */
    if (dwarf_hasattr(die, DW_AT_bit_offset))
        member->bit_offset +=
            8 * (uint64_t)(dwarf_bytesize(die) > 0 ? dwarf_bytesize(die) : member->type->size) -
            (uint64_t)die_constant(die, DW_AT_bit_offset) - member->bit_size;
    return true;
}

static ctype_member_list members(const struct ctype *type)
{
    struct debug_file *file = (struct debug_file *)type->source;
    Dwarf_Die owner = *(const Dwarf_Die *)type->handle;
    ctype_member_list list = {0};
    die_each_child(die, &owner) {
        int tag = dwarf_tag(die);
        const char *name = tag == DW_TAG_inheritance ? NULL : dwarf_diename(die);
        struct ctype_member member = {.name = name ? name : ""};
        if (tag == DW_TAG_enumerator) {
            member.value = die_constant(die, DW_AT_const_value);
            vector_push(file->arena, &list, member);
        } else if ((tag == DW_TAG_member || tag == DW_TAG_inheritance) &&
                   !dwarf_hasattr(die, DW_AT_declaration)) {
            member.type = dwarf_type_of(file, die);
            if (place_member(die, &member))
                vector_push(file->arena, &list, member);
        }
    }
    return list;
}

/* ---- The index ---- */

static void add_entry(struct debug_file *file, struct map *index, const char *name, Dwarf_Die *die)
{
    die_list *list = map_get(index, name);
    if (!list) {
        list = arena_new(file->arena, die_list);
        map_put(file->arena, index, name, list);
    }
    if (!list->count || index == &file->variables || index == &file->placeless_variables)
        vector_push(file->arena, list, *die);
}

static struct map *index_for(struct debug_file *file, Dwarf_Die *die)
{
    int tag = dwarf_tag(die);
    if (tag == DW_TAG_variable &&
        (dwarf_hasattr(die, DW_AT_location) || dwarf_hasattr(die, DW_AT_const_value)))
        return &file->variables;
    if (tag == DW_TAG_variable)
        return dwarf_hasattr(die, DW_AT_declaration) ? NULL : &file->placeless_variables;
    if (is_record(tag))
        return dwarf_hasattr(die, DW_AT_declaration) ? NULL : &file->records;
    if (tag == DW_TAG_enumerator)
        return &file->constants;
    return tag == DW_TAG_typedef || tag == DW_TAG_base_type || tag == DW_TAG_enumeration_type
               ? &file->other_types
               : NULL;
}

/* Each is entered by its own name, and by that with its namespaces and classes before it. */
static void index_scope(struct debug_file *file, Dwarf_Die *scope, const char *prefix, int depth)
{
    die_each_child(die, scope) {
        int tag = dwarf_tag(die);
        struct map *index = index_for(file, die);
        if (!index && tag != DW_TAG_namespace)
            continue;
        const char *name = die_text(die, DW_AT_name);
        const char *whole = name && prefix ? arena_printf(file->arena, "%s::%s", prefix, name) : name;
        if (tag == DW_TAG_variable && die_text(die, DW_AT_linkage_name))
            whole = symbol_signature(file->arena, die_text(die, DW_AT_linkage_name));
        if (index && name)
            add_entry(file, index, name, die);
        if (index && whole && whole != name)
            add_entry(file, index, whole, die);
        if (depth < DEEPEST && (tag == DW_TAG_namespace || tag == DW_TAG_enumeration_type || is_record(tag)))
            index_scope(file, die, whole ? whole : prefix, depth + 1);
    }
}

static die_list look_up(struct debug_file *file, const struct map *index, const char *name)
{
    die_list units = file->is_indexed ? (die_list){0} : debug_file_units(file, true);
    file->is_indexed = true;
    vector_each(unit, &units)
        index_scope(file, unit, NULL, 0);
    const die_list *list = map_get(index, name);
    return list ? *list : (die_list){0};
}

die_list dwarf_find_globals(struct debug_file *file, const char *name)
{
    return look_up(file, &file->variables, name);
}

die_list dwarf_find_placeless_globals(struct debug_file *file, const char *name)
{
    return look_up(file, &file->placeless_variables, name);
}

static const struct ctype *find(struct ctype_source *source, const char *name)
{
    struct debug_file *file = (struct debug_file *)source;
    die_list found = look_up(file, &file->records, name);
    if (!found.count)
        found = look_up(file, &file->other_types, name);
    return found.count ? convert(file, found.items, 0) : NULL;
}

static bool find_constant(struct ctype_source *source, const char *name, int64_t *value)
{
    struct debug_file *file = (struct debug_file *)source;
    die_list found = look_up(file, &file->constants, name);
    if (found.count)
        *value = die_constant(found.items, DW_AT_const_value);
    return found.count;
}

void dwarf_types_init(struct debug_file *file)
{
    file->types =
        (struct ctype_source){file->arena, file->path, true, members, find, find_constant, dwarf_view};
}
