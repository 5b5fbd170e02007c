/* What the assemblers of all machines have in common, for reading a marker's operand. Each function moves
 * `text` past what it has read. */
#pragma once

#include "debuginfo/operand.h"

bool operand_accept(const char **text, const char *wanted);
/* These two take only a whole name. */
bool operand_accept_word(const char **text, const char *word);
bool operand_accept_numbered(const char **text, const char *prefix, int number, const char *suffix);
/* Adds a sum of numbers and at most one symbol to the operand's `number`. It may be empty. */
bool operand_read_sum(const struct elf_file *file, const char **text, struct operand *operand);
