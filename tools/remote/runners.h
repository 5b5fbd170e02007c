/* The runner to send to a host. That for this machine is inside tscript. That for another is the file
 * runner-MACHINE, beside tscript or in ../lib/tscript, since building it takes a cross compiler. */
#pragma once

#include "arch/arch.h"
#include "support/buffer.h"

/* `label` names the host, for the problem. */
bool runner_read(struct arena *arena, const struct arch *arch, const char *label, struct buffer *runner,
                 struct problem *problem);
