/* The socket behind --listen [HOST:]PORT. */
#pragma once

#include "support/buffer.h"
#include "support/problem.h"

/* Returns a listening socket that does not block, or -1. A bare port is on loopback, and the kernel chooses
 * for port 0. Adds the address that it got to `bound`, as a URL has it. */
int address_listen(const char *address, struct buffer *bound, struct problem *problem);
