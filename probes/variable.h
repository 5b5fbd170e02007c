/* A variable that a probe offers to its handler. -L and messages print these, and the recorder makes its
 * fields from them. */
#pragma once

#include "debuginfo/types/ctype.h"
#include "lang/syntax/tree.h"

struct probe_variable {
    const char *name;             /* with its `$`, unless an alias sets it */
    enum type type;               /* in the script; if it is unknown, only the name is shown */
    const struct ctype *declared; /* in the probed program, or NULL if it has no type there */
};

typedef VECTOR(struct probe_variable) probe_variable_list;

bool probe_variables_have(const probe_variable_list *variables, const char *name);
/* As -L shows them: "$name:char const* $size:size_t". `if_none` stands for an empty list. */
const char *probe_variables_text(struct arena *arena, const probe_variable_list *variables,
                                 const char *if_none);
