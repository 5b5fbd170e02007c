/* Trial runs for `tscript doctor`. Each is a real run of tscript, whose target is a second tscript that does
 * nothing but pass a marker. So a trial makes every call that a run makes, whatever those come to be. */
#pragma once

#include "support/memory.h"

/* The long option of `tscript doctor` that makes it the target */
#define TRIAL_TARGET_OPTION "be-probed"

/* These return why the probe did not fire, or NULL if it did. A `point` of NULL is the target's marker. */
const char *trial_of_command(struct arena *arena, const char *runtime, const char *point);
const char *trial_of_attaching(struct arena *arena);

/* Passes the marker once, and then again and again until standard input ends. */
void trial_be_target(void);
