/* Each subcommand is the file of its name, and a row in cli/main/tscript.c. It takes the command line from
 * its own name on, and returns the exit status. */
#pragma once

#include "support/memory.h"

typedef int subcommand(struct arena *arena, int argc, char **argv);

/* Named recordings, as lttng has them. These are in cli/recording/. */
subcommand create_main, enable_event_main, disable_event_main, add_context_main, track_main, untrack_main,
    start_main, stop_main, destroy_main, list_main, status_main, set_session_main;
/* What becomes of their events, in snapshot.c, channels.c, rotation.c and saving.c there */
subcommand snapshot_main, enable_channel_main, disable_channel_main, rotate_main, enable_rotation_main,
    disable_rotation_main, save_main, load_main;
/* The rest */
subcommand doctor_main, record_main, view_main, convert_main, rtt_main, top_main, profile_main, stacks_main;
