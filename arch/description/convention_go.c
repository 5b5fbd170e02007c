/* Go's calling convention, as cmd/compile/abi-internal.md has it. The older one is the same with no
 * registers. */
#include <dwarf.h>
#include <string.h>

#include "arch/description/conventions.h"

enum {
    WORD = 8,
    DEEPEST = 16,
};

struct allocation {
    const struct arch *arch;
    size_t integers, vectors;
    uint64_t stack;
};

/* A function value is a pointer. */
static uint64_t size_of(const struct ctype *type)
{
    return type->kind == CTYPE_FUNCTION ? WORD : (uint64_t)type->size;
}

/* A complex number has two. */
static uint64_t scalar_count(const struct ctype *type)
{
    return type->is_complex ? 2 : 1;
}

static uint64_t alignment_of(const struct ctype *type, int depth)
{
    type = ctype_complete(type);
    if (type->kind == CTYPE_ARRAY && depth < DEEPEST)
        return alignment_of(type->target, depth + 1);
    if (type->kind != CTYPE_RECORD)
        return size_of(type) > 1 ? size_of(type) / scalar_count(type) : 1;
    uint64_t most = 1;
    ctype_member_list members = depth < DEEPEST ? type->source->members(type) : (ctype_member_list){0};
    for (size_t i = 0; i < members.count && most < WORD; i++) {
        uint64_t alignment = alignment_of(members.items[i].type, depth + 1);
        most = alignment > most ? alignment : most;
    }
    return most;
}

/* Each scalar in a value gets a register of its own. False if they run out, or it has an array of several. */
static bool give_registers(struct allocation *used, const struct ctype *type, uint64_t offset,
                           struct passing *passing, int depth)
{
    type = ctype_complete(type);
    if (depth > DEEPEST || (type->kind == CTYPE_ARRAY && type->count > 1))
        return false;
    if (type->kind == CTYPE_ARRAY)
        return !type->count || give_registers(used, type->target, offset, passing, depth + 1);
    if (type->kind == CTYPE_RECORD) {
        ctype_member_list members = type->source->members(type);
        vector_each(member, &members)
            if (!give_registers(used, member->type, offset + member->bit_offset / 8, passing, depth + 1))
                return false;
        return true;
    }
    const struct arch_calls *calls = &used->arch->calls;
    uint64_t size = size_of(type) / scalar_count(type);
    for (uint64_t i = 0; i < scalar_count(type); i++) {
        if (type->kind == CTYPE_FLOAT ? used->vectors >= calls->go_vector_count
                                      : used->integers >= calls->go_integer_count)
            return false;
        int place = type->kind == CTYPE_FLOAT
                        ? used->arch->registers.dwarf_first_vector + (int)used->vectors++
                        : calls->go_integers[used->integers++];
        passing_add(passing, (struct passed_part){offset + i * size, size, place, 0});
    }
    return true;
}

/* The word at the stack pointer is for a return address, whether or not a call puts it there. */
static struct passing allocate(struct allocation *used, const struct ctype *type)
{
    struct passing passing = {.is_known = true};
    struct allocation after = *used;
    uint64_t size = size_of(ctype_complete(type));
    if (size && give_registers(&after, type, 0, &passing, 0)) {
        *used = after;
        return passing;
    }
    used->stack = ROUND_UP(used->stack, alignment_of(type, 0));
    passing = (struct passing){true, false, 1, {{0, size, PASSED_ON_STACK, WORD + used->stack}}};
    used->stack += size;
    return passing;
}

/* A generic function takes a dictionary, which DWARF does not always list. */
static bool lacks_dictionary(Dwarf_Die *function)
{
    const char *name = die_text(function, DW_AT_name);
    die_each_child(die, function)
        if (dwarf_tag(die) == DW_TAG_formal_parameter && die_text(die, DW_AT_name) &&
            strcmp(die_text(die, DW_AT_name), ".dict") == 0)
            return false;
    return !name || strchr(name, '[');
}

/* Results start again with the first registers. One can be listed twice, in a function with `defer`. */
struct passing convention_go_parameter(struct debug_file *file, Dwarf_Die *function,
                                       const Dwarf_Die *parameter, bool uses_registers)
{
    const struct allocation first = {file->arch, uses_registers ? 0 : file->arch->calls.go_integer_count,
                                     uses_registers ? 0 : file->arch->calls.go_vector_count, 0};
    struct allocation used = first;
    text_list results = {0};
    die_each_child(die, function) {
        const char *name = die_text(die, DW_AT_name);
        bool is_result = die_number(die, DW_AT_variable_parameter);
        if (dwarf_tag(die) != DW_TAG_formal_parameter || !name ||
            (is_result && *name != '_' && text_list_has(&results, name)))
            continue;
        if (is_result && !results.count)
            used = (struct allocation){first.arch, first.integers, first.vectors, ROUND_UP(used.stack, WORD)};
        if (is_result)
            vector_push(file->arena, &results, name);
        struct passing passing = allocate(&used, dwarf_type_of(file, die));
        if (die->addr != parameter->addr)
            continue;
        passing.is_known &=
            (is_result && passing.parts[0].place != PASSED_ON_STACK) || !lacks_dictionary(function);
        return passing;
    }
    return (struct passing){0};
}
