/* Sizes, times and places, as lttng's options spell them. These exit on a mistake. `what` names the option.
 */
#pragma once

#include "cli/recordings.h"

/* clang-format off */
#define SESSION_ROW(name) {'s', "session", "NAME", "the recording, if not the current one", .text = (name)}
#define NO_RELAY "it sends to no relay daemon; 'tscript record --remote HOST' brings another machine's events here"
#define RELAY_ROWS \
    {'C', "ctrl-url", "URL", .refusal = NO_RELAY}, \
    {'D', "data-url", "URL", .refusal = NO_RELAY}
/* clang-format on */

/* In bytes, or with k, M or G. */
uint64_t parse_size(const char *what, const char *text, uint64_t least, uint64_t most);
/* In microseconds, or with us, ms, s, m or h. */
uint64_t parse_microseconds(const char *what, const char *text, uint64_t least);
/* A path, or a file:// URL. */
const char *parse_folder(const char *what, const char *text);
