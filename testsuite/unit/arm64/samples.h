/* The library that clang builds for arm64 from code.S and signatures.c, which the tests read and never run.
 */
#pragma once

#include "debuginfo/code/exits.h"
#include "testsuite/unit/unit.h"

struct samples {
    struct arena *arena;
    struct elf_file *elf;
    struct debug_file *debug;
};

/* NULL stands for that library. */
struct samples samples_open(const char *path);
uint64_t samples_symbol(const struct samples *samples, const char *name);
struct function_outline samples_outline(const struct samples *samples, const char *function);
