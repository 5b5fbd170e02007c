/* The code that runs at a site, inside a trampoline. It leaves every register, and the flags if they matter,
 * as it found them. */
#pragma once

#include "arch/arm64/patch/assembler.h"
#include "arch/patch/site.h"

struct site_writer {
    struct arena *arena;
    struct assembler *assembler;
    const struct patch_plan *plan;
    const struct placement *placement;
    struct trampolines *trampolines;
    VECTOR(struct detour) detours;
    VECTOR(struct literal) literals;
    struct map handlers; /* the agent's symbols */
};

void site_code_emit(struct site_writer *writer, const struct planned_site *site);
/* Emits the rare paths and the data of the sites so far. Control must not fall into them. */
void site_code_emit_detours(struct site_writer *writer);
/* Loads a number with one instruction, so that a trampoline's size does not depend on addresses. */
void site_code_load(struct site_writer *writer, int to, uint64_t number);

/* entry_hook.c */
void entry_hook_emit(struct site_writer *writer, const struct entry_hook *hook);
