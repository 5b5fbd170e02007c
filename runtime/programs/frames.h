/* Where each version of an interpreter keeps its threads and frames. */
#pragma once

#include "abi/script_frames.h"
#include "debuginfo/elf_file.h"

/* `low` is the file's lowest address. If the file is that interpreter, these set the layout's kind. They
 * return false unless they can also fill in the rest. */
bool python_frames_describe(const struct elf_file *file, uint64_t low, struct interpreter_layout *layout);
bool ruby_frames_describe(const struct elf_file *file, uint64_t low, struct interpreter_layout *layout);
