/* The calling convention of "Procedure Call Standard for the Arm 64-bit Architecture". */
#include "arch/arm64/core/numbers.h"
#include "arch/arm64/description/parts.h"
#include "arch/description/conventions.h"

enum {
    WORD = 8,
    PAIR = 2 * WORD,
    VECTOR_REGISTERS = 8,
    MOST_FLOATS = 4,
};

/* A value is *homogeneous* if it is only floats of one size, and at most four. Each then gets a vector
 * register. */
struct shape {
    uint64_t size, alignment;
    uint64_t float_size;
    unsigned filled; /* a bit for each place that has such a float */
    bool is_mixed;
    uint64_t float_count; /* 0 unless it is homogeneous */
    bool by_reference, is_known;
};

static void add_scalar(void *context, const struct ctype *type, uint64_t offset, uint64_t size)
{
    struct shape *shape = context;
    uint64_t unit = convention_scalar_unit(type);
    if (unit > shape->alignment && !(offset & (unit - 1)))
        shape->alignment = unit;
    shape->is_mixed |= type->kind != CTYPE_FLOAT || !unit || offset % unit ||
                       (shape->float_size && shape->float_size != unit);
    shape->float_size = unit;
    for (uint64_t at = offset; !shape->is_mixed && at < offset + size && at / unit < MOST_FLOATS; at += unit)
        shape->filled |= 1U << at / unit;
}

static struct shape shape_of(const struct ctype *type)
{
    type = ctype_complete(type);
    struct shape shape = {.size = (uint64_t)type->size};
    struct survey survey = convention_survey(type, (uint64_t)MOST_FLOATS * PAIR, add_scalar, &shape);
    uint64_t count = shape.filled ? shape.size / shape.float_size : 0;
    if (!shape.is_mixed && !survey.has_empty_array && !survey.must_stay_in_place && count <= MOST_FLOATS &&
        shape.filled == (1U << count) - 1)
        shape.float_count = count;
    shape.alignment = survey.member_alignment > shape.alignment ? survey.member_alignment : shape.alignment;
    shape.by_reference = survey.must_stay_in_place || (!shape.float_count && shape.size > PAIR);
    shape.is_known = !type->tag && type->kind != CTYPE_ARRAY && !survey.has_vector;
    if (shape.by_reference)
        shape.size = shape.alignment = WORD;
    return shape;
}

struct allocation {
    uint64_t integers, vectors, stack;
    bool is_lost;
};

static void take_registers(struct passing *passing, int first, uint64_t count, uint64_t size)
{
    for (uint64_t i = 0; i < count; i++)
        passing_add(passing, (struct passed_part){i * size, size, first + (int)i, 0});
}

/* Once a value has not fitted, no later one gets a register of that kind. Only a vector register's low word
 * can be read. */
static struct passing allocate(struct allocation *used, const struct ctype *type)
{
    struct shape shape = shape_of(type);
    struct passing passing = {.is_known = true, .by_reference = shape.by_reference};
    uint64_t words = ROUND_UP(shape.size, WORD) / WORD;
    bool fits;
    used->is_lost |= !shape.is_known;
    if (shape.float_count) {
        take_registers(&passing, DWARF_V0 + (int)used->vectors, shape.float_count, shape.float_size);
        used->vectors += shape.float_count;
        fits = used->vectors <= VECTOR_REGISTERS;
        passing.is_known = shape.float_size <= WORD;
    } else {
        used->integers += shape.alignment >= PAIR && words == 2 && used->integers % 2;
        take_registers(&passing, (int)used->integers, words, WORD);
        used->integers += words;
        fits = used->integers <= REGISTER_ARGUMENTS;
    }
    if (!fits) {
        used->stack = ROUND_UP(used->stack, shape.alignment >= PAIR ? PAIR : WORD);
        passing =
            (struct passing){true, shape.by_reference, 1, {{0, words * WORD, PASSED_ON_STACK, used->stack}}};
        used->stack += words * WORD;
    }
    return used->is_lost ? (struct passing){0} : passing;
}

struct passing arm64_parameter(struct debug_file *file, Dwarf_Die *function, const Dwarf_Die *parameter)
{
    struct allocation used = {0};
    struct passing passing = {0};
    die_list parameters = convention_parameters_up_to(file, function, parameter);
    vector_each(die, &parameters)
        passing = allocate(&used, dwarf_type_of(file, die));
    return passing;
}

/* A result goes where a first parameter would, but for its address. */
struct passing arm64_result(struct debug_file *file, Dwarf_Die *function)
{
    const struct ctype *type = dwarf_type_of(file, function);
    struct passing passing = convention_is_rust(function) ? convention_rust_result(file->arch, type)
                                                          : allocate(&(struct allocation){0}, type);
    if (passing.by_reference)
        passing.parts[0].place = SAVED_X8;
    return passing;
}
