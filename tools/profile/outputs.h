/* Where a finished profile goes: files in the formats that their names tell, and a table on standard output.
 */
#pragma once

#include "support/problem.h"
#include "tools/profile/profile.h"

struct profile_outputs {
    text_list paths;    /* "-" is standard output */
    const char *format; /* of them all, or NULL */
    size_t rows;        /* of the table */
};

/* Comes first, as a long run must not be wasted on a mistake in a name. `inputs` are the files being
 * imported. */
bool outputs_check(struct arena *arena, const struct profile_outputs *outputs, const text_list *inputs,
                   bool has_several_hosts, struct problem *problem);
/* Puts a label into each file's name: "cpu.pb.gz" becomes "cpu.LABEL.pb.gz". */
void outputs_add_label(struct arena *arena, struct profile_outputs *outputs, const char *label);
/* Says what fails, and what the profile lacks. */
bool outputs_write(const struct profile_outputs *outputs, struct profile *profile);
/* Whether any of the formats has source lines. */
bool outputs_want_lines(const struct profile_outputs *outputs);
