/* What the commands for recordings share. These functions exit on an error. */
#pragma once

#include "cli/options.h"
#include "tools/record/recordings.h"

/* lttng has it, and here it changes nothing. */
#define NO_WAIT_ROW {.letter = 'n', .name = "no-wait"}

/* lttng has these from 2.14 on. */
#define ONE_AT_A_TIME "name one recording at a time; 'tscript list' has their names"
#define GLOB_ROW {'g', "glob", .refusal = ONE_AT_A_TIME}
#define ALL_ROW {'a', "all", .refusal = ONE_AT_A_TIME}

struct store cli_open_store(struct arena *arena);
/* A NULL name is the current recording's. */
struct recording cli_load_recording(const struct store *store, const char *name);
/* As recordings_find_trace(). */
const char *cli_find_trace(struct arena *arena, const char *word);
/* Makes sure that kernel events can be had where the run is to be. */
void cli_require_kernel_events(const struct options *options);
