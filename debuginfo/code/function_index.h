/* Which function's symbol covers an address. A few searches go through the symbols, and more have them sorted
 * first. */
#pragma once

#include <gelf.h>

#include "support/vector.h"

struct function_index {
    uint64_t searches;
    VECTOR(struct indexed_function) functions; /* on the heap, by their starts */
};

/* Of several, it takes the first in the table. `symbols` must be the same each time, and may be NULL. */
bool function_index_find(struct function_index *index, Elf_Data *symbols, uint64_t address, GElf_Sym *symbol);
void function_index_free(struct function_index *index);
