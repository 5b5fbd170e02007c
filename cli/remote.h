/* --remote, for scripts and subcommands. These functions exit on an error.
 *
 * A subcommand puts REMOTE_ROWS in its table, calls options_find_target(), and then remote_enter(). From
 * there on, the compiler compiles for the host, and runtime_run(), taps and live sources work as they do
 * here. Whatever else it reads, as in /proc, is still this machine's: `options->run.host` says what is known
 * of the other. */
#pragma once

#include "cli/options.h"
#include "tools/remote/fan_out.h"

size_t remote_count_hosts(const struct options *options);
/* As fan_out(), with `fan->output` given. In a member, the options then name its host alone, and its output.
 */
void remote_fan_out(struct options *options, struct fan *fan);
/* For a subcommand. With several hosts, it returns only in their members, with the label of each. With fewer
 * it does nothing, and returns NULL. */
const char *remote_fork_hosts(struct options *options);

/* The process's one connection, which ends when it exits. NULL if the options name no host. */
struct transport *remote_connection(const struct options *options);
/* Sends the runner to the host, if there is one. Checks -c and -x there. */
void remote_enter(struct options *options);
/* Makes sure that a kernel runtime can be used where the run is to be. `complaint` opens the error. */
void remote_require_kernel(const struct options *options, const char *complaint);
/* Whether either kernel runtime can be used there. */
bool remote_has_kernel(const struct options *options);
