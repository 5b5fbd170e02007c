/* The return stub of arch/patch/origin.h. A handler keeps the registers that bring it its arguments. */
#pragma once

#include "arch/patch/trampoline.h"
#include "arch/x86_64/patch/assembler.h"

/* The list of ways inward must be complete. */
void return_stub_emit(struct assembler *assembler, struct trampolines *trampolines);
