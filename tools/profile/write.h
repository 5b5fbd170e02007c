/* The forms that a sorted profile is written in. Each function appends to `out`. */
#pragma once

#include "tools/profile/profile.h"

/* How folded stacks mark a function of the kernel. */
#define FOLDED_KERNEL_MARK "_[k]"

/* The `most` functions with the most samples of their own. */
void profile_write_table(const struct profile *profile, size_t most, struct buffer *out);
void profile_write_folded(const struct profile *profile, struct buffer *out);
void profile_write_pprof(const struct profile *profile, struct buffer *out);
void profile_write_flame_graph(const struct profile *profile, struct buffer *out);
/* Lists the stacks of lines, each under its label and from the innermost frame on. */
void profile_write_threads(const struct profile *profile, struct buffer *out);
