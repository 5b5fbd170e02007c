/* Where tapsets come from: -I, then TSCRIPT_TAPSET_PATH, then the executable itself. */
#pragma once

#include "arch/arch.h"
#include "compiler/selection.h"
#include "support/problem.h"

bool tapsets_add(struct library *library, struct arena *arena, const struct arch *arch,
                 const text_list *include_folders, const struct selection *selection,
                 struct problem *problem);
