/* Where a function of Rust's puts its result. The language promises nothing, so this knows only the cases
 * that its compiler has never changed. Its parameters are found by reading its prologue. */
#include "arch/description/conventions.h"

enum {
    WORD = 8,
    PAIR = 2,
    FIRST_RESULT = 0, /* a register */
    DEEPEST = 16,
};

/* A value's first numbers and pointers. */
struct scalars {
    struct {
        uint64_t offset;
        const struct ctype *type;
    } items[PAIR];
    size_t count;
    bool has_array;
    bool is_opaque; /* it holds an enum with data, whose layout is not read */
};

static void gather(const struct ctype *type, uint64_t offset, struct scalars *scalars, int depth)
{
    type = ctype_complete(type);
    if (!type->size || scalars->count > PAIR)
        return;
    if (type->kind == CTYPE_ARRAY) {
        scalars->has_array = true;
    } else if (type->kind == CTYPE_RECORD) {
        ctype_member_list members = depth < DEEPEST ? type->source->members(type) : (ctype_member_list){0};
        scalars->is_opaque |= !members.count;
        vector_each(member, &members)
            gather(member->type, offset + member->bit_offset / 8, scalars, depth + 1);
    } else if (scalars->count++ < PAIR) {
        size_t place = scalars->count - 1;
        /* The compiler reorders fields. */
        if (place && offset < scalars->items[0].offset)
            scalars->items[place--] = scalars->items[0];
        scalars->items[place].offset = offset;
        scalars->items[place].type = type;
    }
}

static uint64_t size_at(const struct scalars *scalars, size_t number)
{
    return (uint64_t)scalars->items[number].type->size;
}

/* Not packed, aligned more, or a union. */
static bool is_plain_pair(const struct scalars *scalars, uint64_t size)
{
    uint64_t larger = size_at(scalars, size_at(scalars, 1) > size_at(scalars, 0));
    return larger <= WORD && !scalars->items[0].offset && scalars->items[1].offset == larger &&
           size == 2 * larger;
}

struct passing convention_rust_result(const struct arch *arch, const struct ctype *type)
{
    struct scalars scalars = {0};
    struct passing passing = {.is_known = true};
    uint64_t size = (uint64_t)ctype_complete(type)->size;
    gather(type, 0, &scalars, 0);
    bool is_aggregate = scalars.has_array || scalars.count > PAIR;
    if (size > 2 * (uint64_t)WORD && (is_aggregate || scalars.is_opaque))
        return (struct passing){true, true, 1, {{0, WORD, FIRST_RESULT, 0}}};
    if (size <= WORD && is_aggregate)
        return (struct passing){true, false, 1, {{0, WORD, FIRST_RESULT, 0}}};
    if (is_aggregate || scalars.is_opaque || !scalars.count || size > 2 * (uint64_t)WORD)
        return (struct passing){0};
    /* A lone float in a struct goes where its `repr` says. */
    if (scalars.count == PAIR
            ? !is_plain_pair(&scalars, size)
            : size > WORD || (type->kind == CTYPE_RECORD && scalars.items[0].type->kind == CTYPE_FLOAT))
        return (struct passing){0};
    int integer = FIRST_RESULT;
    int vector = arch->registers.dwarf_first_vector;
    for (size_t i = 0; i < scalars.count; i++)
        passing_add(&passing, (struct passed_part){
                                  scalars.items[i].offset, size_at(&scalars, i),
                                  scalars.items[i].type->kind == CTYPE_FLOAT ? vector++ : integer++, 0});
    return passing;
}
