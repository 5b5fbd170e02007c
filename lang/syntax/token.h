/* Text becomes tokens in three steps, each from one list to the next:
 *
 *   lexer.l       splits a source
 *   preprocess.c  pastes arguments, expands macros, then chooses between the branches of %( %? %: %)
 *   finish.c      joins adjacent strings and the parts of probe point names, and checks literals
 *
 * The last two come before the parser because their constructs may split any other. */
#pragma once

#include "lang/syntax/diagnostics.h"
#include "lang/syntax/tree.h"

struct token {
    int kind; /* from parser.y; single characters stand for themselves */
    struct span span;
    const char *text; /* as written; for a string, its value */
    int64_t number;   /* a number's value, or an operator's enum operation */
};

typedef VECTOR(struct token) token_list;

/* What the preprocessor knows about the outside. */
struct environment {
    text_list arguments;
    const char *machine, *runtime;
    const char *kernel_release;
    const char *systemtap_version; /* or NULL for tscript's own level */
    bool guru;
    /* The value of a kernel CONFIG_ option, or NULL. */
    const char *(*kernel_config)(void *kernel, const char *name);
    void *kernel;
};

struct macro {
    struct span span;
    text_list parameters;
    token_list body;
};

struct reader {
    struct diagnostics *diagnostics;
    const struct environment *environment;
    /* Finds a macro in the library's macro files. */
    const struct macro *(*find_macro)(struct reader *self, const char *name);
    bool has_read_arguments; /* the script or a macro has `$1`, `@#` or the like */
};

enum {
    MAX_SCRIPT_BYTES = 16 << 20
};

/* Never fails: bad text becomes a TOKEN_INVALID whose `text` is the complaint. */
token_list lex(struct arena *arena, const struct source *source);
/* The file's own definitions are added to `macros`. */
token_list preprocess(struct reader *reader, const token_list *tokens, struct map *macros);
token_list choose_branches(struct reader *reader, const token_list *tokens);
token_list finish_tokens(struct diagnostics *diagnostics, const token_list *tokens);

/* Gives the value of a number token, or false if it is malformed or too large. */
bool token_number(const struct token *token, int64_t *value);
const char *token_unquote(struct arena *arena, const char *text, size_t length);
const char *token_describe_stray(struct arena *arena, const char *text, size_t length);

/* All of the steps, and the parser. Errors go to the diagnostics, and leave the unit incomplete. */
struct unit *parse_source(struct reader *reader, const struct source *source);
