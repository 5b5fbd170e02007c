/* CTF traces as a source, read by libbabeltrace2. All the traces in or below a folder are merged. */
#pragma once

#include "trace/event.h"

/* NULL on failure. */
struct event_source *ctf_open(const char *folder, struct problem *problem);
