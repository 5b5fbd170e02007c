/* The fields of LTTng's events, as variables of a marker's handler. abi/provided.h says how a hit finds them.
 */
#pragma once

#include "probes/probes.h"
#include "runtime/programs/lttng/event.h"

/* Adds the event's fields to the variables that the site shows. */
void provided_add_variables(struct arena *arena, const struct provided_event *event,
                            probe_variable_list *variables);
/* As a family's `read_variable`, for a field or one of the recorder's variables. NULL if it is neither. */
struct node *provided_read(struct probes *probes, struct site *site, struct node *expression,
                           struct problem *problem);

/* With this as the last part of a marker's point, the recorder chooses events. Its text has a line for each
 * `struct provided_rule`: the four numbers, and then the pattern and the excluded ones, each after a tab. */
#define PROVIDED_RULES "__provided"
void provided_read_rules(struct arena *arena, const char *text, struct marker_payload *payload);
