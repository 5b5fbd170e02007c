/* The System V calling convention. */
#include "arch/description/conventions.h"
#include "arch/x86_64/description/parts.h"

enum {
    WORD = 8,
    VECTOR_REGISTERS = 8,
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
};

static void classify_scalar(void *context, const struct ctype *type, uint64_t offset, uint64_t size)
{
    struct classes *classes = context;
    int64_t alignment = (int64_t)convention_scalar_unit(type);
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

static struct classes classify(const struct ctype *type)
{
    struct classes classes = {.alignment = WORD};
    if (convention_survey(type, 2 * (uint64_t)WORD, classify_scalar, &classes).must_stay_in_place)
        return (struct classes){{CLASS_INTEGER}, true, false, WORD};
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

struct passing x86_64_result(struct debug_file *file, Dwarf_Die *function)
{
    const struct ctype *type = dwarf_type_of(file, function);
    return convention_is_rust(function) ? convention_rust_result(file->arch, type) : c_result(type);
}

struct allocation {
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

struct passing x86_64_parameter(struct debug_file *file, Dwarf_Die *function, const Dwarf_Die *parameter)
{
    struct allocation used = {.integers = c_result(dwarf_type_of(file, function)).by_reference};
    struct passing passing = {0};
    die_list parameters = convention_parameters_up_to(file, function, parameter);
    vector_each(die, &parameters)
        passing = allocate(&used, dwarf_type_of(file, die));
    return passing;
}
