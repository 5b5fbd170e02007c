/* Handlers on a program's own instructions. user_function.c finds the places, and this makes sites of them.
 */
#pragma once

#include "abi/builtin_numbers.h"
#include "probes/typed/location.h"
#include "probes/user/files.h"

struct user_place {
    struct code_place place;
    const char *point;               /* as pp() and -l give it */
    address_list callers;            /* if there are any, only calls that return to these count */
    bool has_no_loop;                /* back to its entry, if that is known already */
    struct function_outline outline; /* for a return probe, with all the code in which its calls end */
    enum exit_sharing sharing;
};

typedef VECTOR(struct user_place) user_place_list;

struct user_request {
    struct user_file *file;
    enum code_turn moment;
    const char *text; /* the point as it was written */
    bool from_wildcard;
    const char *library; /* the name by which the file was found among a program's, or NULL */
};

/* callees.c: the functions of its own file that a function calls by name, and those that are inlined into it.
 */
user_place_list user_callees_of(struct user_file *file, const struct code_place *caller, const char *glob,
                                bool only_called);
/* One binding for all the places, or one for each where the handler reads their variables. */
void user_code_bind(struct probes *probes, const struct user_request *request, const user_place_list *places,
                    binding_list *found);
struct node *user_code_read_variable(struct probes *probes, struct site *base, struct node *expression,
                                     struct problem *problem);
/* A global of a file, from a handler that may be in another, or from a function. */
struct typed_value user_code_find_global(struct probes *probes, struct user_file *file, const char *name,
                                         struct span span, struct problem *problem);
