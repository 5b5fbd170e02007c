/* A thread that makes the plans for files. That can take seconds, in which the supervisor has other processes
 * to look after. */
#pragma once

#include "runtime/inprocess/planning/plan.h"

/* NULL on failure. It lasts as long as the process. */
struct planner *planner_start(const struct bundle *bundle, bool may_be_running);
/* Readable when a plan has been made, until planner_take() has given NULL. */
int planner_descriptor(const struct planner *planner);
/* Whether the file has been added, and its plan not yet taken. */
bool planner_has(const struct planner *planner, const struct stat *status);
/* These take the file. */
void planner_add(struct planner *planner, struct elf_file *file, const char *name, int handle);
void planner_add_supplement(struct planner *planner, struct elf_file *file, struct supplement_order order);
/* The next plan that is ready, or NULL. */
struct file_plan *planner_take(struct planner *planner);
bool planner_is_idle(const struct planner *planner);
/* False once the work in hand has cost more than a running process should wait for. */
bool planner_is_worth_waiting_for(const struct planner *planner, int64_t longest_pause);
