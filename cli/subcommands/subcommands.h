/* The subcommands for recordings, traces and profiles. Each takes the command line from its own name on, and
 * returns the exit status. */
#pragma once

#include "support/memory.h"

typedef int subcommand(struct arena *arena, int argc, char **argv);

/* recordings.c */
subcommand create_main, set_session_main, start_main, stop_main, destroy_main;
/* rules.c */
subcommand enable_event_main, disable_event_main, add_context_main;
/* status.c */
subcommand list_main, status_main;
/* record.c */
subcommand record_main;
/* top.c */
subcommand top_main;
/* profile.c */
subcommand profile_main;
/* traces.c */
subcommand view_main, convert_main, rtt_main;
