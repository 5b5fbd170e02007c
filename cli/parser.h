/* The one parser of command lines. tscript, tscript-run and each subcommand give it a table of their options,
 * from which it also writes --help. The man pages and the completion are made from that.
 *
 * These functions exit after --help, and on a mistake. */
#pragma once

#include "support/vector.h"

struct options;

/* For a script's options: who has them, and whether a bundle remembers them. cli/recipe.h says what a recipe
 * is. */
enum option_role {
    ROLE_RUNNING,     /* the only ones that tscript-run has */
    ROLE_DIRECTING,   /* says what tscript is to do, and is no part of a recipe */
    ROLE_COMPILING,   /* is kept in the recipe */
    ROLE_NEEDS_TRUST, /* is kept there too, but a recipe could do harm with it, so the user must give it again
                       */
};

/* A table of these ends with one that has neither a letter nor a name. */
struct option_row {
    char letter;
    const char *name;
    const char *value; /* what --help calls it; NULL if the option takes none */
    const char *help;  /* NULL hides the option */
    enum option_role role;

    /* It has one of these. With none, it is accepted and ignored. */
    bool *is_given;
    const char **text; /* takes the value, which may be given only once */
    const char **last; /* takes the last value that is given */
    text_list *each;   /* takes each value whole */
    text_list *list;   /* takes each value, split at commas */
    void (*apply)(struct options *options, const char *value);

    const char *refusal; /* why it cannot be used, and what to do instead */

    bool value_is_optional; /* and must then follow a `=` */
    bool names_target;      /* an empty list is refused, as it would mean this whole machine */
};

struct usage {
    const char *synopsis; /* for a subcommand, the words that are no options; otherwise the top of --help */
    size_t least, most;   /* of those words */
    const struct option_row *rows;
    struct options *options; /* for `apply` */
};

struct given_option {
    const struct option_row *row;
    const char *value; /* or NULL */
};

struct command_line {
    VECTOR(struct given_option) options;
    text_list words; /* those that are no options */
};

/* `argv` starts with the program's name. */
struct command_line parse_program(struct arena *arena, int argc, char **argv, struct usage usage);
/* `argv` starts with the subcommand's name. Returns the words that are no options. */
text_list parse_subcommand(struct arena *arena, int argc, char **argv, struct usage usage);
/* For words that were kept in a file, which `origin` names. There is no --help among them. */
struct command_line parse_stored(struct arena *arena, const char *origin, const text_list *words,
                                 struct usage usage);

/* "-x", or "--name" if it has no letter. */
const char *option_spelling(struct arena *arena, const struct option_row *row);
/* The first word, or NULL. */
const char *optional_word(text_list words);
/* `what` names the option. The first reads a decimal number, and the second one as C spells it. */
int64_t parse_number(const char *what, const char *text, int64_t least, int64_t most);
int64_t parse_c_number(const char *what, const char *text, int64_t least, int64_t most);
