/* The compiler's driver: from a script's text to a bundle, or to the text of an earlier stage.
 *
 * It never exits, and writes no file but the cache's. When a function here fails, either `problem` says why,
 * or that is empty and the result's diagnostics have an error. */
#pragma once

#include "compiler/listing.h"
#include "compiler/options.h"

struct script {
    const char *name;         /* for messages */
    struct bundle_bytes text; /* a NUL follows it */
};

/* It lives in the options' arena. */
struct compiled {
    struct diagnostics diagnostics;
    struct bundle bundle; /* for GOAL_RUN and GOAL_BUNDLE */
    struct bundle
        ends; /* for a run with --merge: the same, or for a host of another kind one that runs here */
    struct bundle_bytes text; /* for the other goals */
};

bool compile_script(const struct compile_options *options, struct script script, struct compiled *result,
                    struct problem *problem);
/* Fails only on a mistake that the script would have on any machine. */
bool compile_check_syntax(const struct compile_options *options, struct script script,
                          struct compiled *result, struct problem *problem);

/* The script whose listing shows what a point matches. */
struct script compile_listing_script(struct arena *arena, const char *point);
/* Adds the events that a point matches, of which there must be one. Any error is put in `problem`. */
bool compile_list_events(const struct compile_options *options, const char *point, point_listing *found,
                         struct problem *problem);
