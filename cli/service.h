/* A run that nobody watches: in the background with -F, or as a service of systemd's. Whoever started it
 * waits until its probes are attached, and so learns of a failure. */
#pragma once

#include "cli/options.h"

/* With -F, this returns in a child. The first process passes on the child's messages until it is ready, and
 * then prints its pid and exits. If the child ends first, the first exits as it did. */
void service_start(struct options *options);
/* For a run whose probes are elsewhere, or recorded. It is ready as it begins. */
void service_start_without_probes(const struct options *options);
