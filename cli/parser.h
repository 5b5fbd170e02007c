/* The options of a subcommand, as a table. */
#pragma once

#include "runtime/runtime.h"

/* It has one place for its value, and the others are NULL. With none, it is accepted and ignored. */
struct flag {
    char letter;
    const char *name, *value, *help;
    bool *is_given;
    const char **text;
    text_list *list; /* takes each value, split at commas */
    text_list *each; /* takes each value whole */
    bool is_target;  /* an empty list is refused, as it would mean this whole machine */
};

struct usage {
    const char *words; /* those that are no options */
    size_t least, most;
    const struct flag *flags; /* ends with one that has no name */
};

/* `argv` starts with the subcommand's name. Returns the other words. Exits after --help, and on a mistake. */
text_list flags_parse(struct arena *arena, int argc, char **argv, struct usage usage);
/* The first word, or NULL. */
const char *optional_word(text_list words);
/* These exit on a mistake. */
int64_t flags_number(const char *flag, const char *text, int64_t least, int64_t most);
pid_list flags_processes(struct arena *arena, const text_list *texts);
