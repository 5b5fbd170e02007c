/* The code that runs at a site, inside a trampoline. It leaves every register, and each flag that matters, as
 * it found them. */
#pragma once

#include "arch/patch/site.h"
#include "arch/x86_64/patch/assembler.h"

enum {
    RED_ZONE = 128,
    WORD = 8,
};

struct site_writer {
    struct arena *arena;
    struct assembler *assembler;
    const struct patch_plan *plan;
    const struct placement *placement;
    struct trampolines *trampolines;
    VECTOR(struct detour) detours;
    VECTOR(struct hook_detour) hook_detours;
    struct map handlers; /* the agent's symbols */
    bool keeps_flags;    /* at the site being written */
};

void site_code_emit(struct site_writer *writer, const struct planned_site *site);
/* Emits the rare paths and the names of the sites so far. Control must not fall into them. */
void site_code_emit_detours(struct site_writer *writer);
/* Pushes %rax and then the flags, after which %rax is free. */
void site_code_save_flags(struct assembler *assembler);
void site_code_restore_flags(struct assembler *assembler);
