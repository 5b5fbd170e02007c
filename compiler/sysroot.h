/* Another machine's programs, as they lie unpacked in the folder of --sysroot. */
#pragma once

#include "support/system/host.h"

/* A host that answers only questions about programs and their libraries. Their paths are those that they have
 * on that machine, without the folder. It lasts as long as the arena. */
struct host *sysroot_host(struct arena *arena, const char *folder, const struct arch *arch);
