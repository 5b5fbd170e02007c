/* Reading many of a file's instructions. */
#pragma once

#include "arch/x86_64/patch/flow.h"

struct flow_reader {
    const struct elf_file *file;
    struct shape *shapes; /* NULL where it reads too few for them to pay */
};

struct flow_reader reader_start(struct arena *arena, const struct elf_file *file);
/* As flow_read(). `constant` receives the immediate operand, unless that is a distance, or else 0. */
bool reader_read(const struct flow_reader *reader, uint64_t address, struct instruction *instruction,
                 uint64_t *constant);
