/* A file's initialised variables, as they would be if the loader had put the file at address 0. */
#pragma once

#include "debuginfo/elf_file.h"

struct static_data {
    const struct elf_file *file;
    VECTOR(struct relocated_word) words; /* by address */
    bool has_failed;                     /* something was read that the file does not have */
};

struct static_data static_data_open(struct arena *arena, const struct elf_file *file);
/* What cannot be read is zeros, or an empty text. */
void static_read(struct static_data *data, uint64_t address, void *into, size_t size);
/* A pointer into another file is 0. */
uint64_t static_pointer(struct static_data *data, uint64_t address);
/* The text that the pointer at `address` points to. */
const char *static_text(struct static_data *data, uint64_t address);
