/* Builtins about a thread's cgroup and container. builtins.h has the conventions. */
#pragma once

#include "abi/builtin_numbers.h"
#include "abi/cgroups.h"
#include "runtime/core/core.h"

void builtin_container_in(struct context *context, struct string *result, const struct string *path);
void builtin_pod_in(struct context *context, struct string *result, const struct string *path);

/* Each runtime's own */
int64_t builtin_placement(struct context *context, int64_t kind);
void builtin_cgroup_path(struct context *context, struct string *result);

/* For those that have a struct thread_placement. They raise an error for what that does not know. */
int64_t placement_number(struct context *context, int64_t kind, uint64_t number);
void placement_path(struct context *context, struct string *result, const char *path);
