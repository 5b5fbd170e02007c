/* The probes by which people talk to a running script: its standard input, and named pipes that stand for
 * SystemTap's procfs files. */
#pragma once

#include "runtime/control/session.h"
#include "support/system/clock.h"

#define CHANNEL_POLL (20 * MILLISECOND)

struct channels;

/* Makes the pipes, if the script has any. Close `opened` even after a failure. */
bool channels_open(struct session *session, struct channels **opened, struct problem *problem);
/* Runs the handlers for whatever has come, unless it has looked within CHANNEL_POLL. */
void channels_serve(struct channels *channels);
/* Whether the script has a `probe prometheus`. The second runs those, and appends what they give. */
bool channels_have_metrics(const struct bundle *bundle);
void channels_add_metrics(struct channels *channels, struct buffer *out);
void channels_close(struct channels *channels);
