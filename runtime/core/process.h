/* Builtins about the probed processes. builtins.h has the conventions. */
#pragma once

#include "runtime/core/core.h"

/* target_set.c */
int64_t builtin_is_target(struct context *context, int64_t pid);
void builtin_set_is_target(struct context *context, int64_t pid, int64_t is_member);

/* Each runtime's own. The address at which the process's arguments start or end, or 0. */
int64_t builtin_arguments(struct context *context, int64_t wants_end);
