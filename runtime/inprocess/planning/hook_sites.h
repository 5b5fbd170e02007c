/* The part of a plan by which the supervisor hears what the target is about to do. agent/hooks.c has what
 * happens at these sites. */
#pragma once

#include "runtime/inprocess/planning/plan.h"

/* Those that lie inside a function, and so need a search of the file for the ways into it. */
void hook_sites_add_inner(struct file_plan *plan);
/* Those at the starts of functions. It also finds whether the file can install a filter past them. */
void hook_sites_add(struct file_plan *plan, const struct bundle *bundle);
