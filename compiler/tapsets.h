/* Where tapsets come from: -I, then TSCRIPT_TAPSET_PATH, then the executable itself. */
#pragma once

#include "cli/options.h"
#include "lang/syntax/library.h"

void tapsets_add(struct library *library, const struct options *options);
