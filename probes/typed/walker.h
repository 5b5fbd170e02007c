/* Private to the files that implement typed.h. */
#pragma once

#include "probes/typed/typed.h"

struct walker {
    struct probes *probes;
    struct site *site; /* or NULL */
    struct span span;
    struct problem *problem;
};

/* typed.c. These copy the nodes of the values that they take, so a value can be used many times. */
struct node *walker_number(const struct walker *walker, int64_t value);
struct node *walker_combine(const struct walker *walker, enum operation operation, struct node *left,
                            struct node *right);
/* NULL after a failure. */
struct node *walker_fetch(const struct walker *walker, struct typed_value value);
/* The whole register or stack slot that holds one of the arguments that BTF describes. */
struct node *walker_fetch_word(const struct walker *walker, struct typed_value value);
struct typed_value walker_follow(const struct walker *walker, struct typed_value pointer);
struct typed_value walker_member(struct typed_value record, const struct ctype_member *member);
struct typed_value walker_variable(const struct walker *walker, const struct typed_variable *variable);

/* names.c: what @cast, @var and @const name */
struct typed_value walker_cast(const struct walker *walker, const struct node *cast);
struct typed_value walker_global(const struct walker *walker, const struct node *var);
/* A global of the kernel's as `$name`, if its type is known. */
struct typed_value walker_kernel_variable(const struct walker *walker, const char *name);
struct node *walker_constant(const struct walker *walker, const struct node *constant);
struct node *walker_enum_name(const struct walker *walker, const struct node *request,
                              struct typed_value value);

/* macros.c. NULL for a name that it lacks. */
struct node *walker_macro(const struct walker *walker, const char *name);

/* text.c. `detail` is the number of `$` that follow. */
struct node *walker_describe(const struct walker *walker, struct typed_value value, size_t detail);
/* The text of a string of Go, Rust or C++. NULL for any other value. */
struct node *walker_string(const struct walker *walker, struct typed_value value);
/* A text that differs from one site to the next. */
struct node *walker_own_text(const struct walker *walker, const char *text);
/* $$vars and its kin, by a name without the `$` that follow. NULL for any other name. */
struct node *walker_describe_all(const struct walker *walker, const char *name, size_t detail);
