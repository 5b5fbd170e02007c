/* Which runtime a script gets. */
#pragma once

#include "compiler/options.h"

/* Reports to the program's diagnostics if the runtime that was asked for cannot run the script. */
enum runtime_kind choose_runtime(const struct compile_options *options, struct program *program,
                                 struct kernel *kernel);
