/* Lowering one routine to LLVM IR. The same code serves every runtime. Private to `codegen/`.
 *
 * A long is a word. A string is a pointer to a `struct string`: a literal, a local's buffer, or a temporary.
 * Buffers are in the routine's frame, which is scratch memory and not the stack, because kernel stacks are
 * tiny. A temporary lasts until its statement ends.
 *
 * An error is a mark in the context. After each call that can raise one, the code tests the mark and leaves
 * for the nearest `catch`, or for the routine's exit, after which the caller does the same. */
#pragma once

#include "codegen/module.h"

struct emitter {
    struct module *module;
    struct build *build;
    LLVMBuilderRef builder;
    const struct routine *routine; /* NULL in generated functions */
    LLVMValueRef function, context, frame;
    LLVMValueRef shard; /* in an event handler; a function finds it in the context */
    LLVMBasicBlockRef entry;
    LLVMValueRef *locals; /* by number: a long's slot, or a string's buffer */
    LLVMValueRef result;  /* likewise */
    uint64_t frame_used, frame_size;

    LLVMBasicBlockRef on_error, on_return, on_next, on_break, on_continue;
    int try_depth;
    bool copies_locals; /* the statement changes a string while it may still need the old value */
};

/* ---- emitter.c ---- */

/* The function's first parameter is the context. Without `frame`, the routine has the first one. */
void emitter_start(struct emitter *emitter, struct module *module, LLVMValueRef function, LLVMValueRef frame);
LLVMValueRef emit_number(const struct emitter *emitter, int64_t number);
LLVMValueRef emit_literal(struct emitter *emitter, const char *text);
LLVMValueRef emit_offset(struct emitter *emitter, LLVMValueRef pointer, uint64_t bytes);
LLVMValueRef emit_load(struct emitter *emitter, LLVMValueRef pointer);
LLVMValueRef emit_slot(struct emitter *emitter);
LLVMValueRef emit_scratch(struct emitter *emitter, uint64_t bytes);
LLVMValueRef emit_buffer(struct emitter *emitter);
void emit_clear_string(struct emitter *emitter, LLVMValueRef buffer);
LLVMValueRef emit_is_true(struct emitter *emitter, LLVMValueRef word);
LLVMValueRef emit_word_of(struct emitter *emitter, LLVMValueRef truth);

#define HIT_FIELD(emitter, field) \
    emit_offset(emitter, (emitter)->context, offsetof(struct context, core) + offsetof(struct hit, field))

LLVMBasicBlockRef emit_new_block(struct emitter *emitter, const char *name);
/* Falls into `block`, unless the current block has ended, and goes on there. */
void emit_enter(struct emitter *emitter, LLVMBasicBlockRef block);
/* What follows a jump goes into a block that nothing reaches. */
void emit_jump(struct emitter *emitter, LLVMBasicBlockRef block);
/* Goes on only if `word` is not 0. */
void emit_require(struct emitter *emitter, LLVMValueRef word, LLVMBasicBlockRef otherwise);

LLVMValueRef emit_call(struct emitter *emitter, LLVMValueRef function, LLVMValueRef *arguments, size_t count);
#define CALL(emitter, name, ...)                                                                     \
    emit_call(emitter, module_core_function((emitter)->module, name), (LLVMValueRef[]){__VA_ARGS__}, \
              sizeof((LLVMValueRef[]){__VA_ARGS__}) / sizeof(LLVMValueRef))

/* These call a function of the core. In the controller of a split run, that is either in the copy of the
 * image that works on the programs' region, or in the first. */
LLVMValueRef emit_call_in_image(struct emitter *emitter, bool of_programs, LLVMValueRef function,
                                LLVMValueRef *arguments, size_t count);
LLVMValueRef emit_core_call(struct emitter *emitter, bool on_programs, const char *name,
                            LLVMValueRef *arguments, size_t count);
/* For a function that takes the offset of a global, or of a part of one. */
#define CALL_ON(emitter, global, name, ...)                                                          \
    emit_core_call(emitter, (emitter)->build->layout.globals[(global)->number].is_in_programs, name, \
                   (LLVMValueRef[]){__VA_ARGS__},                                                    \
                   sizeof((LLVMValueRef[]){__VA_ARGS__}) / sizeof(LLVMValueRef))

/* Notes the place for an error that may follow. */
void emit_location(struct emitter *emitter, const struct span *span);
/* The same, if the place is in the user's script. */
void emit_locate(struct emitter *emitter, const struct span *span);
/* Leaves with the error that was raised, and only then notes its place. `span` may be NULL. */
void emit_fail_if(struct emitter *emitter, LLVMValueRef failed, const struct span *span);
/* Follows a call that can raise an error, and returns its result. */
LLVMValueRef emit_checked(struct emitter *emitter, const struct span *span, LLVMValueRef result);
/* Calls a function of the core that takes the context and can fail. */
#define CHECKED_CALL(emitter, node, name, ...) \
    emit_checked(emitter, &(node)->span, CALL(emitter, name, (emitter)->context, __VA_ARGS__))
#define CHECKED_CALL_ON(emitter, global, node, name, ...) \
    emit_checked(emitter, &(node)->span, CALL_ON(emitter, global, name, (emitter)->context, __VA_ARGS__))

uint64_t build_location(struct build *build, const struct span *span);

/* ---- expression.c ---- */

LLVMValueRef emit_value(struct emitter *emitter, const struct node *node);
/* `buffer` must be one that the expression does not read. */
void emit_string_into(struct emitter *emitter, const struct node *node, LLVMValueRef buffer);
/* The values of the children. A wildcard gives NULL, and a histogram its aggregate's place. */
LLVMValueRef *emit_operands(struct emitter *emitter, const struct node *node);
/* An expression that is not part of another. */
LLVMValueRef emit_root(struct emitter *emitter, const struct node *node);
LLVMValueRef emit_arithmetic(struct emitter *emitter, const struct node *node, LLVMValueRef left,
                             LLVMValueRef right);

/* ---- variable.c: `node` is a variable or an element of one ---- */

struct key {
    LLVMValueRef words, count;
    uint64_t given; /* bit per key that is not a wildcard */
};

LLVMValueRef emit_shape(struct emitter *emitter, const struct variable *global);
/* Whether this is a handler in the kernel, and the global is in the programs' region. */
bool emit_reads_programs(const struct emitter *emitter, const struct variable *global);
/* The offset of a global's value or table, in this hit's shard if it has one. */
LLVMValueRef emit_home(struct emitter *emitter, const struct variable *global);
struct key emit_key(struct emitter *emitter, const struct node *node);
/* The offset of a global's value, or 0 if the element is missing. */
LLVMValueRef emit_find(struct emitter *emitter, const struct node *node);
/* A string is copied into `buffer`, unless that is NULL and it is a local. */
LLVMValueRef emit_read(struct emitter *emitter, const struct node *node, LLVMValueRef buffer);
/* For a string, `place` is its offset, and the result a temporary. */
LLVMValueRef emit_fetch(struct emitter *emitter, const struct variable *global, enum type type,
                        LLVMValueRef place, LLVMValueRef buffer);
void emit_set(struct emitter *emitter, const struct variable *variable, LLVMValueRef value);
LLVMValueRef emit_assignment(struct emitter *emitter, const struct node *node);
LLVMValueRef emit_membership(struct emitter *emitter, const struct node *node);
void emit_delete(struct emitter *emitter, const struct node *target);

/* ---- print.c ---- */

void emit_print(struct emitter *emitter, const struct node *node);
void emit_sprint(struct emitter *emitter, const struct node *node, LLVMValueRef buffer);
/* Sends the node's children to the controller, for one of the formats that every bundle has. */
void emit_record(struct emitter *emitter, const struct node *node, uint64_t format);

/* ---- statement.c ---- */

void emit_statement(struct emitter *emitter, const struct node *node);

/* ---- routine.c ---- */

/* Calls a script's function. `own` are its arguments, and `buffer` takes a string result. */
LLVMValueRef emit_function_call(struct emitter *emitter, const struct routine *function,
                                const struct span *span, LLVMValueRef *own, LLVMValueRef buffer);
/* A function that the controller calls, with the context and this many words. */
LLVMValueRef emit_entry(struct module *module, const char *name, unsigned word_count);
/* Its number. It is blamed if what the controller adds to the global does not fit. */
size_t first_event_using(const struct program *program, const struct variable *global);
/* The number of the probe that is hit, as far as the handler of this number knows it. */
LLVMValueRef emit_probe_number(struct emitter *emitter, size_t number);
/* Emits the handlers that belong in this module, and all that they call. */
void emit_routines(struct module *module);
