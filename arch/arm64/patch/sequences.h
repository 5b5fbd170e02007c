/* What the instructions around a place mean for a hit there. */
#pragma once

#include "arch/arm64/instruction.h"

/* An indirect branch may have to land on it, so it must stay where it is. */
bool is_landing_pad(uint32_t word);
/* Only a call lands on it, and no jump within a function. */
bool is_pad_for_calls(uint32_t word);
/* The instruction that takes back what a pad has done, or 0 if it has done nothing. */
uint32_t undoing_of_pad(uint32_t word);
/* Why nothing else may run just before the instruction at `address`, or NULL. */
const char *sequence_obstacle(const struct elf_file *file, uint64_t address);
/* Whether the code from `address` on surely sets the flags before it reads any. */
bool flags_are_dead(const struct elf_file *file, uint64_t address);
