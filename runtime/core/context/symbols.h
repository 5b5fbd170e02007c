/* The kernel's symbols. They are in the region, so a handler on any runtime can use a name as a key. */
#pragma once

#include "runtime/core/core.h"

/* Also true of an address without a symbol, as BPF's own code has none. */
bool symbol_is_of_tracing(uint64_t address);

/* These give "" or 0 where there is no symbol. */
void builtin_symbol_name(struct context *context, struct string *result, int64_t address, int64_t of_module);
int64_t builtin_symbol_bound(struct context *context, int64_t address, int64_t wants_end);
/* An empty `module` is any. */
int64_t builtin_symbol_address(struct context *context, const struct string *name,
                               const struct string *module);
