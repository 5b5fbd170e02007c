/* From a script's text to a bundle, stopping where -p, -l or -L say. */
#pragma once

#include "cli/options.h"
#include "tools/live/catalogue.h"

/* True if `bundle` is ready to run, and false if an earlier stage was all that was asked. Exits on an error.
 * `trace` is the source of a replay, or NULL. */
bool compile_script(const struct options *options, const struct event_source *trace, struct bundle_bytes text,
                    struct bundle *bundle);
/* Exits if the script has a syntax error that it would have on any machine. */
void compile_check_syntax(const struct options *options, struct bundle_bytes text);
/* The events that a point matches. */
bool compile_listing(const struct options *options, const char *point, point_listing *found,
                     struct problem *problem);
