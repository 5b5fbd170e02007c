/* The order in which a running process looks up symbols, from the list that its loader keeps for debuggers.
 */
#pragma once

#include <sys/types.h>

#include "support/vector.h"

/* An address in each file, that of its dynamic section. Empty if the process's memory cannot be read. */
address_list link_order_read(struct arena *arena, pid_t pid);
