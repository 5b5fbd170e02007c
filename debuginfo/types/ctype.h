/* A type of the probed program, whether BTF or DWARF describes it. Typedefs survive only in its name. Members
 * are read when they are asked for, and everything lives in the source's arena. */
#pragma once

#include <stdint.h>

#include "support/vector.h"

struct btf;

enum ctype_kind {
    CTYPE_VOID,
    CTYPE_INTEGER,
    CTYPE_FLOAT,
    CTYPE_ENUM,
    CTYPE_POINTER,
    CTYPE_ARRAY,
    CTYPE_RECORD, /* a struct, union or class */
    CTYPE_FUNCTION,
};

enum float_form {
    FORM_NONE, /* no float, or one that is complex or has another size */
    FORM_SINGLE,
    FORM_DOUBLE,
    FORM_EXTENDED, /* `long double`, whose format depends on the machine */
};

struct ctype {
    enum ctype_kind kind;
    enum float_form float_form;
    const char *name; /* as the program spells it */
    const char *tag;  /* set if it is a record that is only declared */
    int64_t size;     /* in bytes, or 0 */
    bool is_signed, is_character, is_const;
    bool is_complex;
    bool is_vector;             /* an array that the processor works on as a whole */
    bool is_reference;          /* a pointer that C++ follows by itself */
    const struct ctype *target; /* of a pointer or array */
    int64_t count;              /* of an array's elements, or 0 */
    struct ctype_source *source;
    const void *handle; /* the source's own */
};

/* A member of a record, or a constant of an enum. A base class is a member without a name. */
struct ctype_member {
    const char *name;
    const struct ctype *type;
    uint64_t bit_offset, bit_size; /* the size is 0 unless it is a bit field */
    int64_t value;
};

typedef VECTOR(struct ctype_member) ctype_member_list;

enum ctype_meaning {
    MEANS_ITS_MEMBERS,
    MEANS_TEXT,
    MEANS_LIST,
    MEANS_GO_ERROR,
    MEANS_VARIANTS, /* an enum of Rust's */
};

/* What a record stands for in its language. */
struct ctype_view {
    enum ctype_meaning meaning;
    struct ctype_member start; /* a pointer to a text's or a list's elements, or to an error's methods */
    struct ctype_member
        length; /* or an error's value, or the number that tells variants apart, if they need one */
    ctype_member_list variants;    /* each with its number */
    struct ctype_member otherwise; /* the variant for all other numbers, if it has a type */
};

struct ctype_source {
    struct arena *arena;
    const char *name; /* for messages */
    bool is_user;     /* its pointers are addresses in user space */
    ctype_member_list (*members)(const struct ctype *type);
    /* By its name without `struct` or the like. NULL if there is none, or only a declaration. */
    const struct ctype *(*find)(struct ctype_source *source, const char *name);
    bool (*find_constant)(struct ctype_source *source, const char *name, int64_t *value);
    struct ctype_view (*view)(const struct ctype *record); /* may be NULL */
};

/* Of a real floating type. The name tells `long double` from `_Float128`. */
enum float_form ctype_float_form(const char *name, int64_t size);
const struct ctype *ctype_pointer_to(const struct ctype *target);
/* The definition of a record that was only declared, if there is one. Otherwise the same type. */
const struct ctype *ctype_complete(const struct ctype *type);
struct ctype_view ctype_view_of(const struct ctype *type);
/* Looks inside unnamed members too. `passed` receives the other names, unless it is NULL. */
bool ctype_find_member(const struct ctype *record, const char *name, struct ctype_member *found,
                       text_list *passed);

/* btf_types.c */
struct ctype_source *ctype_source_of_btf(struct arena *arena, const struct btf *btf);
const struct ctype *ctype_of_btf(struct ctype_source *source, uint32_t id);
