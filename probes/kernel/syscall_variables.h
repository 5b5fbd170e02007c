/* What a system call's probe offers its handler, as script text. */
#pragma once

#include "probes/kernel/syscall_table.h"

struct syscall_variable {
    const char *name; /* with a `$` for the kernel's own */
    const char *value;
    bool is_string;
    bool is_listed; /* otherwise it is a further spelling, which -L leaves out */
};

typedef VECTOR(struct syscall_variable) syscall_variable_list;

/* Those of every call. Of two with one name, the first counts. */
syscall_variable_list syscall_common_variables(struct arena *arena, bool is_any, bool has_returned);
syscall_variable_list syscall_own_variables(struct arena *arena, const struct syscall *call);
