/* The System V calling convention. */
#include <dwarf.h>
#include <string.h>

#include "arch/x86_64/description/parts.h"

enum {
    WORD = 8,
    VECTOR_REGISTERS = 8,
    DEEPEST = 16,
    MOST_STEPS = 10000, /* through one type, which a corrupt file can make endless */
};

/* Of one word. Where parts of it differ, the highest holds. */
enum word_class {
    CLASS_NONE,
    CLASS_VECTOR,
    CLASS_INTEGER,
    CLASS_MEMORY,
};

struct classes {
    enum word_class words[2];
    bool by_reference, has_long_double;
    int64_t alignment;
    int steps;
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

static void classify_scalar(const struct ctype *type, uint64_t offset, uint64_t size, struct classes *classes)
{
    bool is_complex = strstr(type->name, "complex");
    int64_t alignment = is_complex ? type->size / 2 : type->size;
    enum word_class class = type->kind == CTYPE_FLOAT ? CLASS_VECTOR : CLASS_INTEGER;
    classes->has_long_double |= type->kind == CTYPE_FLOAT && alignment > WORD;
    classes->alignment = alignment > classes->alignment ? alignment : classes->alignment;
    if (classes->has_long_double ||
        (size == (uint64_t)type->size && alignment && offset & (uint64_t)(alignment - 1)))
        class = CLASS_MEMORY;
    for (uint64_t word = offset / WORD; word * WORD < offset + size && word < COUNT_OF(classes->words);
         word++)
        classes->words[word] = class > classes->words[word] ? class : classes->words[word];
}

static void classify_part(const struct ctype *type, uint64_t offset, struct classes *classes, int depth)
{
    type = ctype_complete(type);
    if (depth > DEEPEST || ++classes->steps > MOST_STEPS)
        return;
    if (type->kind == CTYPE_ARRAY) {
        for (int64_t i = 0;
             i < type->count && (!i || (i * type->target->size < 2 * (int64_t)WORD && type->size)); i++)
            classify_part(type->target, offset + (uint64_t)(i * type->target->size), classes, depth + 1);
    } else if (type->kind == CTYPE_RECORD) {
        classes->by_reference |= must_stay_in_place(type);
        ctype_member_list members = type->source->members(type);
        vector_each(member, &members) {
            if (member->bit_size)
                classify_scalar(member->type, offset + member->bit_offset / 8, 1, classes);
            else
                classify_part(member->type, offset + member->bit_offset / 8, classes, depth + 1);
        }
    } else {
        classify_scalar(type, offset, (uint64_t)type->size, classes);
    }
}

static struct classes classify(const struct ctype *type)
{
    struct classes classes = {.alignment = WORD};
    classify_part(type, 0, &classes, 0);
    if (classes.by_reference)
        return (struct classes){{CLASS_INTEGER}, true, false, WORD, 0};
    if (ctype_complete(type)->size > 2 * (int64_t)WORD || classes.words[1] == CLASS_MEMORY)
        classes.words[0] = CLASS_MEMORY;
    return classes;
}

static struct passing c_result(const struct ctype *type)
{
    struct classes classes = classify(type);
    if (classes.has_long_double && (type->size <= 2 * (int64_t)WORD || type->kind == CTYPE_FLOAT))
        return (struct passing){0};
    if (classes.by_reference || classes.words[0] == CLASS_MEMORY)
        return (struct passing){true, true, 1, {{0, WORD, DWARF_RAX, 0}}};
    struct passing passing = {.is_known = true};
    int next[] = {[CLASS_VECTOR] = DWARF_XMM0, [CLASS_INTEGER] = DWARF_RAX};
    for (size_t i = 0; i < COUNT_OF(classes.words); i++)
        if (classes.words[i])
            passing_add(&passing, (struct passed_part){i * WORD, WORD, next[classes.words[i]]++, 0});
    return passing;
}

/* DWARF does not say that a function of Rust's is `extern "C"`, but one for C to call has a plain name. */
static bool has_rust_convention(Dwarf_Die *function)
{
    const char *name = die_text(function, DW_AT_linkage_name);
    return die_language(function) == DW_LANG_Rust && name &&
           (strncmp(name, "_ZN", 3) == 0 || strncmp(name, "_R", 2) == 0);
}

struct passing x86_64_result(struct debug_file *file, Dwarf_Die *function)
{
    const struct ctype *type = dwarf_type_of(file, function);
    return has_rust_convention(function) ? x86_64_rust_result(type) : c_result(type);
}

struct allocation {
    struct debug_file *file;
    size_t integers, vectors;
    uint64_t stack;
    bool is_lost;
};

static struct passing allocate(struct allocation *used, const struct ctype *type)
{
    static const int INTEGERS[] = {DWARF_RDI, DWARF_RSI, DWARF_RDX, DWARF_RCX, DWARF_R8, DWARF_R9};
    struct classes classes = classify(type);
    struct passing passing = {.is_known = true, .by_reference = classes.by_reference};
    used->is_lost |= type->kind == CTYPE_ARRAY || ctype_complete(type)->tag;
    struct allocation after = *used;
    bool fits = classes.words[0] != CLASS_MEMORY;
    for (size_t i = 0; i < COUNT_OF(classes.words) && fits; i++) {
        if (classes.words[i] == CLASS_INTEGER && after.integers < COUNT_OF(INTEGERS))
            passing_add(&passing, (struct passed_part){i * WORD, WORD, INTEGERS[after.integers++], 0});
        else if (classes.words[i] == CLASS_VECTOR && after.vectors < VECTOR_REGISTERS)
            passing_add(&passing, (struct passed_part){i * WORD, WORD, DWARF_XMM0 + (int)after.vectors++, 0});
        else
            fits = classes.words[i] == CLASS_NONE;
    }
    if (fits) {
        *used = after;
    } else {
        used->stack = ROUND_UP(used->stack, (uint64_t)classes.alignment);
        uint64_t size = classes.by_reference ? WORD : ROUND_UP((uint64_t)ctype_complete(type)->size, WORD);
        passing.count = 0;
        passing_add(&passing, (struct passed_part){0, size, PASSED_ON_STACK, WORD + used->stack});
        used->stack += size;
    }
    return used->is_lost ? (struct passing){0} : passing;
}

static bool search(struct allocation *used, Dwarf_Die *list, const Dwarf_Die *wanted, struct passing *passing)
{
    die_each_child(die, list) {
        int tag = dwarf_tag(die);
        if (tag == DW_TAG_GNU_formal_parameter_pack && dwarf_tag(list) != tag &&
            search(used, die, wanted, passing))
            return true;
        if (tag != DW_TAG_formal_parameter)
            continue;
        *passing = allocate(used, dwarf_type_of(used->file, die));
        if (die->addr == wanted->addr)
            return true;
    }
    return false;
}

struct passing x86_64_parameter(struct debug_file *file, Dwarf_Die *function, const Dwarf_Die *parameter)
{
    struct allocation used = {.file = file,
                              .integers = c_result(dwarf_type_of(file, function)).by_reference,
                              .is_lost = has_rust_convention(function) ||
                                         die_number(function, DW_AT_calling_convention) > DW_CC_normal};
    struct passing passing;
    return search(&used, function, parameter, &passing) ? passing : (struct passing){0};
}
