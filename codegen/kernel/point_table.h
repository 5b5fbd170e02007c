/* Writes the table of abi/point_table.h. Private to `codegen/`. */
#pragma once

#include "codegen/module.h"

/* Whether the handler takes what it knows of its point from the table. */
bool handler_has_row(const struct routine *handler);
/* Does nothing if the module has it already. */
void point_table_add(struct module *module);
/* What the table takes at most, and the sites that a kernel runtime writes for uprobes. */
uint64_t point_table_memory(const struct program *program);
