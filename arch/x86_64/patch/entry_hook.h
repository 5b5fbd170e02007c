/* The code that calls one of an adapter's hooks. */
#pragma once

#include "arch/x86_64/patch/site_code.h"

void entry_hook_emit(struct site_writer *writer, const struct entry_hook *hook);
void entry_hook_emit_detours(struct site_writer *writer);
