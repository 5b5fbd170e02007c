/* What tscript and tscript-run share: failing, input and output, and running a bundle. */
#pragma once

#include "cli/options.h"

_Noreturn void cli_fail(const char *format, ...) PRINTF_LIKE(1);
/* The exit status. It shows the problem of a failure, unless that is empty. */
int cli_status(bool ok, const struct problem *problem);
/* The same, and exits unless `ok`. */
void cli_require(bool ok, const struct problem *problem);

/* Reads a script or bundle. "-" is standard input. */
struct bundle_bytes cli_read_input(struct arena *arena, const char *path);
/* These go to the file of -o, or to standard output. */
int cli_open_output(struct options *options);
int cli_open_output_as_is(struct options *options); /* does not empty the file */
void cli_write_output(struct options *options, struct bundle_bytes text);

void cli_decode_bundle(const struct options *options, struct bundle_bytes file, struct bundle *bundle);
/* Returns the exit status. */
int cli_run(struct options *options, const struct bundle *bundle);
