/* Which runtime a script gets. */
#pragma once

#include "compiler/options.h"

/* Reports to the program's diagnostics if the runtime that was asked for cannot run the script. */
enum runtime_kind choose_runtime(const struct compile_options *options, struct program *program,
                                 struct kernel *kernel);
/* Whether its probes in programs are to run in-process, beside those that need that runtime. */
bool choose_to_split(const struct compile_options *options, const struct program *program,
                     enum runtime_kind runtime);
