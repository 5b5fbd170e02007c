/* Finding where the kernel keeps a thread's cgroup, for runtime/kernel/image/placement.c. */
#pragma once

#include "abi/cgroups.h"

struct btf;

struct placement_offsets placement_offsets_find(const struct btf *btf);
