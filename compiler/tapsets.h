/* Where tapsets come from: -I, then TSCRIPT_TAPSET_PATH, then the executable itself. */
#pragma once

#include "lang/syntax/library.h"
#include "support/problem.h"

bool tapsets_add(struct library *library, struct arena *arena, const text_list *include_folders,
                 struct problem *problem);
