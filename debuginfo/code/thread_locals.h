/* How a file's own code finds its thread-local variables, so that a handler can find them in the same way. */
#pragma once

#include "abi/thread_locals.h"
#include "debuginfo/debug_file.h"
#include "debuginfo/elf_file.h"

/* `offset` is the variable's in the file's block. */
struct thread_variable thread_local_find(const struct elf_file *file, uint64_t offset);
/* False if the file has no symbol of that name for one. */
bool thread_local_symbol(const struct elf_file *file, const char *name, uint64_t *offset, uint64_t *size);
/* On some machines, compilers give a thread-local variable no place in DWARF. This finds the symbol of a
 * global one. False if the variable is of another kind. */
bool thread_local_of_die(struct debug_file *file, Dwarf_Die *variable, uint64_t *offset);
