/* The rarer options of `man stap`, most of which --help leaves out. Each works, means nothing here, or is
 * refused with what to do instead. */
#pragma once

#include "cli/options.h"

typedef VECTOR(struct option_row) option_row_list;

void systemtap_options_add(struct options *options, option_row_list *rows);
/* The path of the example that --example names. */
const char *systemtap_find_example(struct arena *arena, const char *name);
