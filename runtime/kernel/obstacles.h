/* Why a kernel runtime cannot work here and now, in words that say what would. NULL means that it can. */
#pragma once

#include <stdbool.h>

#include "support/memory.h"

const char *bpf_obstacle(struct arena *arena);
/* For loading a module. kbuild_obstacle() is for building one. */
const char *kmod_obstacle(struct arena *arena);

/* The number of the perf event source with this name, such as "kprobe", or -1. */
int event_source(const char *name);
bool kernel_is_at_least(const char *release);
