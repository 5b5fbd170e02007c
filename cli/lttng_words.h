/* What a user of lttng may type that is none of tscript's subcommands: its other verbs, and its general
 * options before a verb. */
#pragma once

#include "support/vector.h"

/* Rewrites a command line that tscript spells differently, such as `help VERB`. Exits on one that it does not
 * offer, with what to use instead. Any other is left alone. */
void lttng_words_translate(struct arena *arena, const text_list *subcommands, int *argc, char ***argv);
/* Whether the word is a verb that release one lacked, and also names a file, which that release ran. */
bool lttng_word_is_script(const char *word);
