/* The part of a plan that follows tail calls: sites on the exits of the functions that those lead to.
 * runtime/core/context/tail_calls.c has what happens there. */
#pragma once

#include "debuginfo/code/callees.h"
#include "runtime/inprocess/planning/plan.h"
#include "runtime/markers.h"

/* The functions of a file that the bundle's tail calls are likely to reach. Any that has a site is among
 * them, as it could not be patched again. */
struct callees callee_sites_foresee(struct elf_file *file, const struct bundle *bundle,
                                    const marker_match_list *matches);
void callee_sites_add(struct file_plan *plan, const struct bundle *bundle, const struct callees *callees);
/* Once the plan has its moves, notes the functions whose sites all have room. */
void callee_sites_review(struct file_plan *plan, const struct callees *callees);

bool plan_has_callee(const struct file_plan *plan, uint64_t address);
/* Whether two plans for one file touch the same bytes. Otherwise both can be armed, in any order. */
bool plans_collide(const struct file_plan *one, const struct file_plan *other);
