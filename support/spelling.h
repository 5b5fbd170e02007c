/* Guessing what a misspelt name was meant to be. */
#pragma once

#include "support/vector.h"

/* "did you mean ...?" with the candidate that `name` is most likely a misspelling of, or NULL. */
const char *suggest_name(struct arena *arena, const char *name, const text_list *candidates);
