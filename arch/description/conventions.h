/* What the calling conventions of all machines have in common. */
#pragma once

#include "debuginfo/convention.h"

/* ---- conventions.c ---- */

/* A *scalar* is a number or a pointer. Of a bit field, it gets the first byte. */
typedef void scalar_visitor(void *context, const struct ctype *type, uint64_t offset, uint64_t size);

/* What a type has besides its scalars. */
struct survey {
    bool must_stay_in_place; /* C++ runs code to copy or destroy it */
    bool has_vector, has_empty_array;
    uint64_t member_alignment; /* the most that one of its members is declared to need, or 0 */
};

/* Visits each scalar of a type, except for the elements of an array that lie beyond its first `limit` bytes.
 */
struct survey convention_survey(const struct ctype *type, uint64_t limit, scalar_visitor *visit,
                                void *context);
/* Its size, or half of that for a complex number. */
uint64_t convention_scalar_unit(const struct ctype *type);
bool convention_is_rust(Dwarf_Die *function);
/* A function's parameters, of which `last` is then the last. None unless it keeps to C's convention. */
die_list convention_parameters_up_to(struct debug_file *file, Dwarf_Die *function, const Dwarf_Die *last);

/* ---- convention_go.c ---- */

struct passing convention_go_parameter(struct debug_file *file, Dwarf_Die *function,
                                       const Dwarf_Die *parameter, bool uses_registers);

/* ---- convention_rust.c ---- */

/* It presumes that DWARF's first two registers take a result. */
struct passing convention_rust_result(const struct arch *arch, const struct ctype *type);
