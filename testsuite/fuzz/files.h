/* For the targets whose code reads files. An input is several of those, with a line of five = between them.
 */
#pragma once

#include "support/memory.h"
#include "testsuite/fuzz/fuzz.h"

struct fuzz_input {
    const uint8_t *bytes;
    size_t size;
};

/* Takes the next part off an input. */
struct fuzz_input fuzz_take_part(struct fuzz_input *input);
/* The target's own. It is empty at first, and is removed at the end. */
const char *fuzz_folder(void);
/* Writes the next part to a file there, and returns its path. An empty part is left out, and gives NULL. */
const char *fuzz_take_file(struct arena *arena, struct fuzz_input *input, const char *name);
void fuzz_empty_folder(void);
