#include "tools/tracef/announce.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    PATIENCE_SECONDS = 10
};

/* Under sudo, HOME may be another user's, so each has a folder of their own. */
bool tscript_state_folder(char *path, size_t size)
{
    const char *home = secure_getenv("TSCRIPT_HOME");
    home = home && *home ? home : secure_getenv("HOME");
    return home && *home == '/' && (size_t)snprintf(path, size, "%s/.tscript-%u", home, geteuid()) < size;
}

void tscript_badge(const char *folder, char badge[ANNOUNCE_BADGE_BYTES])
{
    snprintf(badge, ANNOUNCE_BADGE_BYTES, "tscript-tracef:%.180s", folder);
}

struct sockaddr_un tscript_socket_address(int folder, const char *name)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/%.80s", folder, name);
    return address;
}

bool tscript_announce(int folder, const char *name)
{
    struct sockaddr_un address = tscript_socket_address(folder, name);
    struct timeval patience = {PATIENCE_SECONDS, 0};
    struct ucred peer;
    socklen_t size = sizeof peer;
    char byte = ANNOUNCE_VERSION;
    int connection = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (connection < 0)
        return false;
    setsockopt(connection, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    setsockopt(connection, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    bool ok = connect(connection, (const struct sockaddr *)&address, sizeof address) == 0 &&
              getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == geteuid();
    /* Yama allows only ancestors, unless it is told otherwise. */
    if (ok)
        prctl(PR_SET_PTRACER, (unsigned long)peer.pid);
    ok = ok && send(connection, &byte, 1, MSG_NOSIGNAL) == 1 &&
         TEMP_FAILURE_RETRY(read(connection, &byte, 1)) == 1 && byte == ANNOUNCE_ACCEPTED;
    close(connection);
    return ok;
}
