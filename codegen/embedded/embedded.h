/* A script's embedded C. Each piece becomes a C function, whose variables lie in a block of the handler's
 * frame. Private to `codegen/`. */
#pragma once

#include "codegen/emitter.h"

/* call.c. `buffer` takes a string result. */
LLVMValueRef emit_embedded(struct emitter *emitter, const struct node *piece, LLVMValueRef buffer);

/* source.c */
bool embedded_prints(const struct build *build, const struct node *piece);
/* All the pieces that have been emitted, as one file that needs no other of tscript's. NULL if there are
 * none. */
const char *embedded_source(const struct build *build);
/* Turns the compiler's errors into diagnostics. False if `log` has none about the script's C. */
bool embedded_diagnose(const struct build *build, const char *log);

/* native.c: an object for the user runtime's images */
bool embedded_compile(const struct build *build, struct bundle_bytes *object, struct problem *problem);
