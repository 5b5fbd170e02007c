/* The probes for each kind of rule. script_generate() calls these. */
#pragma once

#include "tools/live/script.h"

bool script_add_tracepoints(struct recording_script *script, struct problem *problem);
bool script_add_calls(struct recording_script *script, struct problem *problem);
/* For an enabled rule that names markers. */
void script_add_markers(struct recording_script *script, const struct rule *rule);
/* `all` has what each of the plan's rules matches. */
void script_add_points(struct recording_script *script, const struct rule *rule, const point_listing *all);
/* For an enabled rule that has a location. */
bool script_add_located(struct recording_script *script, const struct rule *rule, struct problem *problem);
/* For all the rules that name markers. */
bool script_add_provided(struct recording_script *script, struct problem *problem);
