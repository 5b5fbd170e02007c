/* The lines of `status` on what becomes of a recording's events. */
#pragma once

#include "tools/record/store.h"

/* Prints nothing for what is as by default. */
void output_show_status(struct arena *arena, const struct recording *recording, const struct tally *tally);
