/* How a program that is started by hand comes to be recorded. This is linked into users' programs, so it
 * needs only the C library, and later releases of tscript must keep understanding it.
 *
 * Each running recording of user events listens on NAME.socket in its user's folder. The program connects,
 * lets the listener trace it, and sends the version of this exchange as one byte. It goes on when it gets
 * ANNOUNCE_ACCEPTED, or when the connection closes. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/un.h>

#define ANNOUNCE_SUFFIX ".socket"

enum {
    ANNOUNCE_VERSION = 1,
    ANNOUNCE_ACCEPTED = 1,
    ANNOUNCE_BADGE_BYTES = 200,
};

#pragma GCC visibility push(hidden)
/* False if the environment names no home. */
bool tscript_state_folder(char *path, size_t size);
/* The name of a mapping by which a recording that starts later finds the program. */
void tscript_badge(const char *folder, char badge[ANNOUNCE_BADGE_BYTES]);
/* An address that is short enough, however long the folder's path is. */
struct sockaddr_un tscript_socket_address(int folder, const char *name);
/* Whether the recording that listens there has taken this process. */
bool tscript_announce(int folder, const char *name);
#pragma GCC visibility pop
