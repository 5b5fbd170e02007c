/* Where each version of CPython keeps its threads and frames. */
#pragma once

#include "abi/script_frames.h"
#include "debuginfo/elf_file.h"

enum python_frames {
    PYTHON_NOT_THERE,
    PYTHON_UNKNOWN, /* a version or a kind of build that tscript cannot read */
    PYTHON_KNOWN,
};

/* `low` is the file's lowest address. */
enum python_frames python_frames_describe(const struct elf_file *file, uint64_t low,
                                          struct python_layout *layout);
