/* The passes of elaboration, private to `lang/`. elaborate.c runs them in order. */
#pragma once

#include "lang/check/program.h"

/* scope.c: finding declarations, and bringing them into the program */
void use_unit(struct program *program, struct unit *unit);
struct routine *add_routine(struct program *program, struct unit *unit, const char *name, struct span span);
struct variable *add_local(struct program *program, struct routine *routine, const char *name,
                           struct span span);
bool is_global_name(struct program *program, struct unit *from, const char *name);
/* A global, or else a local, which is created if need be. */
struct variable *use_variable(struct program *program, struct routine *routine, const struct node *node);
typedef VECTOR(struct function_declaration *) overload_list;
/* Those of every arity. */
overload_list find_functions(struct program *program, const struct source *from, const char *name);
/* The first overload to try, or NULL after an error. */
struct routine *use_function(struct program *program, struct routine *caller, const struct node *call);
/* Whether it names a $variable, or calls a function that does. */
bool reaches_target_variables(struct program *program, const struct node *body);
struct unit *unit_of(const struct program *program, const struct source *source);
/* Errors in library code will point back at whatever needed this routine. */
void blame_routine(struct program *program, const struct routine *routine);

/* expand.c: makes a handler for each point that the probe resolves to */
void expand_probe(struct program *program, struct unit *unit, const struct probe_declaration *probe);
/* elaborate.c: the passes that come before names are resolved */
void prepare_handler(struct program *program, struct routine *handler);
/* prune.c: drops alias variables that the handler never reads */
void prune_alias_variables(struct program *program, struct routine *handler);
/* defer.c: moves the assignments that can wait to where their variables are used */
void defer_alias_variables(struct program *program, struct routine *handler);
/* resolve.c: binds names, and notes how each variable is used */
void resolve_routine(struct program *program, struct routine *routine);
/* embedded.c. `routine` is NULL at the top level. */
bool check_embedded_is_allowed(struct program *program, const struct routine *routine,
                               const struct node *code);
/* entry.c: once types are known, adds the statements that carry @entry's values from a call's start */
void connect_entry_values(struct program *program, struct routine *handler);
/* print.c: the print family. False if `call` is not one of them. */
bool resolve_print(struct program *program, struct node *call);
void describe_plain_print(struct program *program, struct node *node);
/* types.c */
void infer_statement_types(struct program *program, struct routine *routine, struct node *statement);
void infer_types(struct program *program, struct routine *routine);
/* settle.c: checks what inference left open, and writes the types onto the nodes */
void settle_types(struct program *program);
/* floats.c. The first finds out which numbers are floats. The second gives those their type, converts between
 * the two, and says how a print without a format shows each value. */
void find_floats(struct program *program);
void settle_floats(struct program *program);
/* unread/metrics.c. The first takes an element that is being written, before its keys are resolved. The
 * second must come before anything reads the unread globals. */
void note_key_names(struct variable *array, const struct node *element);
void find_metrics(struct program *program);
/* unread/display.c. `global` may be NULL. The second gives a probe that prints such globals, or NULL. */
bool global_is_unread(const struct variable *global);
const struct probe_declaration *display_unread_globals(struct program *program);
/* access.c: effects, recursion, and the storage of each global */
void analyse_access(struct program *program);
