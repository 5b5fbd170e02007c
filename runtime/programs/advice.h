/* Markers that stay silent for a reason that only the user can remove. */
#pragma once

#include "runtime/programs/programs.h"

void advice_find(struct elf_file *file, const marker_match_list *matches, struct program_needs *needs);
