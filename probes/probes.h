/* The probe families: what each probe point attaches to, and which $variables it offers.
 *
 * A family is one file behind `struct family`, and one row in probes.c. It turns a $variable into calls of
 * builtins, so neither `lang` nor `codegen` knows any family. Everything here lives in the compilation's
 * arena. */
#pragma once

#include <sys/types.h>

#include "abi/bundle.h"
#include "debuginfo/kernel.h"
#include "lang/check/program.h"
#include "probes/variable.h"

struct probes {
    struct provider provider;
    struct arena *arena;
    struct kernel *kernel;
    struct host *host;       /* that has the programs, or NULL */
    struct map files;        /* by path, to struct user_file */
    struct map type_sources; /* by the name of a module or header, to struct ctype_source */
    text_list target_files;  /* once they are needed */
    text_list field_names;   /* of LTTng's events, by their place among the facts */
    const char *command;     /* the program of -c, or NULL */
    pid_t process;           /* the first of -x, or 0 */
    bool has_selection;      /* targets come and go, by --name or the like */
    bool is_listing;         /* a wildcard then gives one site per match */
};

/* Becomes a struct point_label. */
struct site_label {
    const char *text;
    uint16_t bits;
    bool is_signed;
};

typedef VECTOR(struct site_label) site_label_list;

struct site {
    struct binding binding;
    const struct family *family;
    const struct arch *arch;
    struct attachment attachment;
    const char *name;              /* for $$name, or NULL */
    probe_variable_list variables; /* those that -L shows */
    const char *guard;             /* statements that leave the hits that the point does not mean, or NULL */
    site_label_list labels;        /* in its row of abi/point_table.h */
    bool from_wildcard;
    bool is_one_of_many;  /* its point has other sites even with no wildcard, and they may share code */
    bool variables_known; /* false where only the run will show what the point matches */
    bool is_typed;        /* it is a struct typed_site */
    bool is_go;           /* it is in a function of Go's */
    bool marks_loops;     /* its handler needs a struct loop_table */
    bool has_arguments;   /* as a kernel function has them: in operands from 0, and RETURN_OPERAND */

    /* Either may be NULL. They are the provider's callbacks of the same names, for this site. A site of kind
     * PROBE_RETURN needs no `pair`. */
    void (*add_prologue)(struct probes *probes, struct program *program, struct routine *handler);
    void (*pair)(struct probes *probes, struct site *site, struct span span, struct pairing *pairing);
};

struct family {
    /* The points that it knows, with `(...)` for an argument. NULL ends the list. */
    const char *const *shapes;
    void (*resolve)(struct probes *probes, const struct point *point, const char *shape, binding_list *found,
                    struct problem *problem);
    /* The value of `expression`, which starts at a $variable. NULL if there is none. May be NULL itself. */
    struct node *(*read_variable)(struct probes *probes, struct site *site, struct node *expression,
                                  struct problem *problem);
};

extern const struct family lifecycle_family, timer_family, visit_family, marker_family, process_family,
    tracepoint_family, kernel_function_family, syscall_family, perf_family, kernel_statement_family,
    channel_family, user_function_family, netfilter_family;

void probes_init(struct probes *probes, struct kernel *kernel);
/* Warns of each probe that has only system calls of other machines. */
void syscall_explain_silence(const struct program *program);

static inline struct site *site_of(const struct routine *handler)
{
    return (struct site *)handler->binding;
}

/* The site's attachment, with whatever a handler that calls these builtins needs besides. */
struct attachment site_attachment(struct arena *arena, const struct site *site, unsigned builtin_flags);

/* Whether it is one of many in the kernel, which can keep what differs in abi/point_table.h. */
bool site_can_have_row(const struct site *site);
/* For such a site: an expression for the label's text, followed by the value as a pointer. */
struct node *site_add_label(struct probes *probes, struct site *site, struct site_label label,
                            struct node *value);

/* For families. `size` allows a family to extend the site. */
struct site *site_add(struct probes *probes, const struct family *family, size_t size, const char *text,
                      enum probe_kind kind, binding_list *found);
/* For a site's `pair`: a call is the current kernel thread's, and `entry` is where it starts. */
void pair_by_thread(struct probes *probes, struct site *entry, bool nests, struct span span,
                    struct pairing *pairing);
/* Whether each of the point's arguments is a string. */
bool point_has_texts(const struct point *point, const char *shape, struct problem *problem);
/* The argument of the component with this name, or NULL. */
const struct node *point_argument(const struct point *point, const char *name);
/* A call of a builtin, such as "__operand", with the arguments that come before the NULL. */
#define builtin_call(probes, ...) node_call((probes)->arena, __VA_ARGS__)
