/* One script in two places: its probes in programs run in-process, and its other events in the kernel.
 *
 * Each side has a region, as a target must neither read what the kernel gathers nor steer it. A global that
 * handlers in programs use is kept in one of these ways, and any other is in the kernel's region:
 *
 * | It is     | The controller finds it    | Handlers in programs      | Handlers in the kernel          |
 * | plain     | in the kernel's region     | read a copy               | read it                         |
 * | sharded   | in the kernel's region     | add to their shards       | add to theirs                   |
 * | locked    | in the programs' region    | lock it                   | cannot use it                   |
 * | striped   | in the programs' region    | lock their stripe         | may read their thread's elements |
 */
#pragma once

#include "codegen/codegen.h"

/* Why the script cannot be split, as the rest of "... because", or NULL. */
const char *split_obstacle(const struct program *program, enum runtime_kind runtime,
                           const struct limits *limits);

/* Of the handlers that run in one place: enum use, per global. */
uint8_t *split_uses(const struct program *program, enum probe_place place);
/* The NEEDS_ bits for the symbols and unwinding rules that a handler looks up. */
uint64_t split_symbols_needed(const struct routine *handler);
bool split_needs_user_maps(const struct program *program, enum probe_place place);
