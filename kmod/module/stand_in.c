// SPDX-License-Identifier: MIT
/* Takes the script's place, so that the rest of the module can be built once for each kernel. */
#include <linux/string.h>

#include "module.h"

const struct tscript_sizes script_sizes __weak = {0};

__weak void script_hit(const struct tscript_hit *hit, uint64_t cpu)
{
}

__weak void tscript_embedded(struct tscript_call *call)
{
}

/* LLVM may call these, so the module must list their versions. */
static const void *const imports[] __used = {memcpy, memmove, memset};
