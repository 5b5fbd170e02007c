/* Typed values: `$task->mm->total_vm`, `&$file->f_path`, `$name[2]`, `$point$`, `@cast` and `@var`. Each
 * becomes arithmetic on addresses and reads of memory, the same for the kernel's types and a program's. */
#pragma once

#include "debuginfo/types/ctype.h"
#include "probes/probes.h"

/* Part of a value that the compiler has spread over several places. */
struct typed_piece {
    struct node *node; /* NULL if it was optimised out */
    bool is_place;
    uint64_t bits;
};

struct typed_value {
    const struct ctype *type; /* NULL after a failure */
    struct node *node;        /* unless it has pieces */
    bool is_place;            /* the node gives its address, and not the value */
    bool is_member;           /* so the node may hold other values too */
    uint64_t bit_offset, bit_size;
    VECTOR(struct typed_piece) pieces;
    struct node *guard; /* if set, tells at each hit whether it can be read */
};

enum typed_role {
    ROLE_PARAMETER,
    ROLE_LOCAL,
    ROLE_RESULT,
};

/* A variable that a probe point offers. */
struct typed_variable {
    const char *name; /* with its `$` */
    const struct ctype *type;
    enum typed_role role;
    unsigned operand;   /* that holds it, unless the site has `locate` */
    const void *handle; /* for `locate` */
};

struct typed_site {
    struct site site;
    const struct btf *btf;      /* for the ids given to the functions below */
    struct ctype_source *types; /* where @cast and @const look first, or NULL */
    VECTOR(struct typed_variable) variables;

    /* Each may be NULL, and explains a failure in `problem`. */
    struct typed_value (*locate)(struct probes *probes, struct typed_site *site,
                                 const struct typed_variable *variable, struct span span,
                                 struct problem *problem);
    /* `name` may end in @FILE. */
    struct typed_value (*find_global)(struct probes *probes, struct typed_site *site, const char *name,
                                      struct span span, struct problem *problem);
};

/* With `is_listed`, -L and error messages show it. */
void typed_offer(struct probes *probes, struct typed_site *site, struct typed_variable variable,
                 bool is_listed);
/* Offers an operand with a type from the site's BTF. */
void typed_add_variable(struct probes *probes, struct typed_site *site, const char *name, uint32_t type,
                        unsigned operand);
/* Offers a function's parameters from `first` on, for as long as each is one word. All after `most` are on
 * the stack. */
void typed_add_parameters(struct probes *probes, struct typed_site *site, const struct btf_type *function,
                          unsigned first, unsigned most);
/* A copy of a return's typed_site, with another kind and without $return. */
struct site *typed_entry_site(struct probes *probes, const struct site *site, enum probe_kind kind);

/* The node that a chain of `->`, `[]` and `&` starts at. */
const struct node *typed_root(const struct node *expression);
/* A family's read_variable(), if its sites are typed_sites. Unless the expression starts at a $variable,
 * `site` may be any site or NULL. */
struct node *typed_read(struct probes *probes, struct site *site, struct node *expression,
                        struct problem *problem);
/* The offset in bytes of a member of a struct, or -1. */
int64_t typed_offset(const struct btf *btf, const char *type, const char *member);
/* One source for each BTF. */
struct ctype_source *typed_source_of_btf(struct probes *probes, const struct btf *btf);
