#include "arch/description/conventions.h"

#include <dwarf.h>
#include <string.h>

enum {
    DEEPEST = 16,
    MOST_STEPS = 10000, /* through one type, which a corrupt file can make endless */
};

static bool is_copy_constructor(const struct ctype *record, Dwarf_Die *method, const char *name)
{
    Dwarf_Die owner = *(const Dwarf_Die *)record->handle;
    const char *own = dwarf_diename(&owner);
    if (!own || strcspn(own, "<") != strlen(name) || strncmp(own, name, strlen(name)) != 0)
        return false;
    die_each_child(parameter, method) {
        if (dwarf_tag(parameter) != DW_TAG_formal_parameter || die_number(parameter, DW_AT_artificial))
            continue;
        const struct ctype *type = dwarf_type_of((struct debug_file *)record->source, parameter);
        return strchr(type->name, '&') && type->target && type->target->handle &&
               ((const Dwarf_Die *)type->target->handle)->addr == owner.addr;
    }
    return false;
}

/* C++ cannot move an object into registers if it runs code to copy or destroy one. Only clang says so
 * outright. */
static bool must_stay_in_place(const struct ctype *record)
{
    Dwarf_Die die = *(const Dwarf_Die *)record->handle;
    if (dwarf_hasattr(&die, DW_AT_calling_convention))
        return die_number(&die, DW_AT_calling_convention) == DW_CC_pass_by_reference;
    die_each_child(member, &die) {
        const char *name = dwarf_tag(member) == DW_TAG_subprogram ? dwarf_diename(member) : NULL;
        bool is_written = name && die_number(member, DW_AT_defaulted) != DW_DEFAULTED_in_class &&
                          !die_number(member, DW_AT_deleted);
        if (die_number(member, DW_AT_virtuality) ||
            (is_written && (*name == '~' || is_copy_constructor(record, member, name))))
            return true;
    }
    return false;
}

struct walk {
    uint64_t limit;
    scalar_visitor *visit;
    void *context;
    int steps;
    struct survey found;
};

static uint64_t declared_member_alignment(const struct ctype *record)
{
    Dwarf_Die die = *(const Dwarf_Die *)record->handle;
    uint64_t most = 0;
    die_each_child(member, &die) {
        uint64_t alignment = dwarf_tag(member) == DW_TAG_member && !dwarf_hasattr(member, DW_AT_declaration)
                                 ? die_number(member, DW_AT_alignment)
                                 : 0;
        most = alignment > most ? alignment : most;
    }
    return most;
}

static void walk_part(struct walk *walk, const struct ctype *type, uint64_t offset, int depth)
{
    type = ctype_complete(type);
    if (depth > DEEPEST || ++walk->steps > MOST_STEPS)
        return;
    if (type->kind == CTYPE_ARRAY) {
        uint64_t size = (uint64_t)type->target->size;
        walk->found.has_vector |= type->is_vector;
        walk->found.has_empty_array |= !type->count;
        for (uint64_t i = 0; i < (uint64_t)type->count && (!i || (i * size < walk->limit && type->size)); i++)
            walk_part(walk, type->target, offset + i * size, depth + 1);
    } else if (type->kind == CTYPE_RECORD) {
        uint64_t alignment = declared_member_alignment(type);
        if (alignment > walk->found.member_alignment)
            walk->found.member_alignment = alignment;
        walk->found.must_stay_in_place |= must_stay_in_place(type);
        ctype_member_list members = type->source->members(type);
        vector_each(member, &members) {
            if (member->bit_size)
                walk->visit(walk->context, member->type, offset + member->bit_offset / 8, 1);
            else
                walk_part(walk, member->type, offset + member->bit_offset / 8, depth + 1);
        }
    } else {
        walk->visit(walk->context, type, offset, (uint64_t)type->size);
    }
}

struct survey convention_survey(const struct ctype *type, uint64_t limit, scalar_visitor *visit,
                                void *context)
{
    struct walk walk = {.limit = limit, .visit = visit, .context = context};
    walk_part(&walk, type, 0, 0);
    return walk.found;
}

uint64_t convention_scalar_unit(const struct ctype *type)
{
    return (uint64_t)(type->is_complex ? type->size / 2 : type->size);
}

/* DWARF does not say that a function of Rust's is `extern "C"`, but one for C to call has a plain name. */
bool convention_is_rust(Dwarf_Die *function)
{
    const char *name = die_text(function, DW_AT_linkage_name);
    return die_language(function) == DW_LANG_Rust && name &&
           (strncmp(name, "_ZN", 3) == 0 || strncmp(name, "_R", 2) == 0);
}

static bool gather_up_to(struct arena *arena, Dwarf_Die *list, const Dwarf_Die *last, die_list *found)
{
    die_each_child(die, list) {
        int tag = dwarf_tag(die);
        if (tag == DW_TAG_GNU_formal_parameter_pack && dwarf_tag(list) != tag &&
            gather_up_to(arena, die, last, found))
            return true;
        if (tag != DW_TAG_formal_parameter)
            continue;
        vector_push(arena, found, *die);
        if (die->addr == last->addr)
            return true;
    }
    return false;
}

die_list convention_parameters_up_to(struct debug_file *file, Dwarf_Die *function, const Dwarf_Die *last)
{
    die_list found = {0};
    bool is_plain =
        !convention_is_rust(function) && die_number(function, DW_AT_calling_convention) <= DW_CC_normal;
    return is_plain && gather_up_to(file->arena, function, last, &found) ? found : (die_list){0};
}
