/* The code that runs at a site, inside a trampoline. It leaves every register and flag as it found them. */
#pragma once

#include "runtime/user/patch/assembler.h"
#include "runtime/user/patch/trampoline.h"

struct site_writer {
    struct arena *arena;
    struct assembler *assembler;
    const struct file_plan *plan;
    const struct placement *placement;
    struct trampolines *trampolines;
};

void site_code_emit(const struct site_writer *writer, const struct planned_site *site);
