/* The controller's functions that take globals from one region of a split run to the other. */
#pragma once

#include "codegen/module.h"

/* Emits SHARE_SYMBOL and MERGE_PROGRAMS_SYMBOL. */
void emit_carriers(struct module *module);
