/* The supervisor and the target first need the two ends of a connection, and no one way to that is allowed
 * everywhere:
 *
 * - The target makes a socket pair, and the supervisor takes one end with pidfd_getfd(). That crosses every
 *   namespace, but Docker's seccomp filter keeps the call for containers with CAP_SYS_PTRACE.
 * - The supervisor listens at an abstract address, and the target connects. That needs no right and no file,
 *   but the address exists only in the supervisor's network namespace. */
#include "runtime/inprocess/injection/descriptor.h"

#include <errno.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include "support/system/file.h"

enum {
    SOCKET_KIND = SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK,
    BACKLOG = 64,
};

/* Each end is negative until it is open. */
struct connection {
    int ours;
    int64_t theirs; /* in the target */
};

/* A message that carries one descriptor, laid out the same for the sender and in the target. */
struct parcel {
    struct msghdr header;
    struct iovec part;
    union {
        struct {
            size_t length;
            int level, type, descriptor;
        };
        char bytes[CMSG_SPACE(sizeof(int))];
    } control;
    char byte;
};

static struct parcel parcel_at(uint64_t address, int descriptor)
{
    return (struct parcel){
        .header = {.msg_iov = (struct iovec *)(address + offsetof(struct parcel, part)),
                   .msg_iovlen = 1,
                   .msg_control = (void *)(address + offsetof(struct parcel, control)),
                   .msg_controllen = CMSG_SPACE(sizeof(int))},
        .part = {(void *)(address + offsetof(struct parcel, byte)), 1},
        .control = {.length = CMSG_LEN(sizeof(int)),
                    .level = SOL_SOCKET,
                    .type = SCM_RIGHTS,
                    .descriptor = descriptor},
    };
}

static int64_t connect_by_pair(struct injection *injection, pid_t pid, struct connection *connection)
{
    int ends[2];
    int64_t result = INJECT(injection, SYS_socketpair, AF_UNIX, SOCKET_KIND, 0, injection->scratch);
    if (result < 0 || !tracee_read(injection->memory, injection->scratch, ends, sizeof ends))
        return result < 0 ? result : -ESRCH;
    int process = (int)syscall(SYS_pidfd_open, pid, 0);
    connection->theirs = ends[1];
    connection->ours = process < 0 ? -1 : (int)syscall(SYS_pidfd_getfd, process, ends[0], 0);
    result = connection->ours < 0 ? -errno : 0;
    file_close(&process);
    INJECT(injection, SYS_close, (uint64_t)ends[0]);
    return result;
}

/* Anyone can connect to an abstract address, and no stranger may get the descriptor. The target's connection
 * is in the queue already, so there is nothing to wait for. */
static int accept_from(int listener, pid_t pid)
{
    for (int tries = 0; tries <= BACKLOG; tries++) {
        struct ucred peer;
        int end = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
        if (end < 0)
            return -errno;
        if (getsockopt(end, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0 &&
            peer.pid == pid)
            return end;
        close(end);
    }
    return -ECONNREFUSED;
}

/* Bound without a name, a socket gets an abstract address that is free. */
static int64_t listen_anywhere(int listener, struct sockaddr_un *address, socklen_t *size)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    *size = sizeof *address;
    bool ok = bind(listener, (struct sockaddr *)address, sizeof address->sun_family) == 0 &&
              listen(listener, BACKLOG) == 0 && getsockname(listener, (struct sockaddr *)address, size) == 0;
    return ok ? 0 : -errno;
}

static int64_t connect_by_address(struct injection *injection, pid_t pid, struct connection *connection)
{
    struct sockaddr_un address;
    socklen_t size;
    int listener = socket(AF_UNIX, SOCKET_KIND, 0);
    if (listener < 0)
        return -errno;
    int64_t result = listen_anywhere(listener, &address, &size);
    if (result >= 0 && !tracee_write(injection->memory, injection->scratch, &address, size))
        result = -ESRCH;
    if (result >= 0)
        result = connection->theirs = INJECT(injection, SYS_socket, AF_UNIX, SOCKET_KIND, 0);
    if (result >= 0)
        result = INJECT(injection, SYS_connect, (uint64_t)connection->theirs, injection->scratch, size);
    if (result >= 0)
        result = connection->ours = accept_from(listener, pid);
    close(listener);
    return result;
}

static void disconnect(struct injection *injection, struct connection *connection)
{
    file_close(&connection->ours);
    if (connection->theirs >= 0)
        INJECT(injection, SYS_close, (uint64_t)connection->theirs);
    connection->theirs = -1;
}

static int64_t deliver(struct injection *injection, const struct connection *connection, int descriptor)
{
    if (connection->ours < 0)
        return -ENOTCONN;
    struct parcel parcel;
    parcel = parcel_at((uint64_t)&parcel, descriptor);
    if (sendmsg(connection->ours, &parcel.header, MSG_NOSIGNAL) != 1)
        return -errno;
    /* A target that has no free number gets the message without the descriptor. */
    parcel = parcel_at(injection->scratch, -EMFILE);
    if (!tracee_write(injection->memory, injection->scratch, &parcel, sizeof parcel))
        return -ESRCH;
    int64_t result =
        INJECT(injection, SYS_recvmsg, (uint64_t)connection->theirs, injection->scratch, MSG_CMSG_CLOEXEC);
    if (result < 0)
        return result;
    return tracee_read(injection->memory, injection->scratch, &parcel, sizeof parcel)
               ? parcel.control.descriptor
               : -ESRCH;
}

int64_t descriptor_pass(struct injection *injection, pid_t pid, int descriptor)
{
    struct connection connection = {-1, -1};
    int64_t result = connect_by_pair(injection, pid, &connection);
    /* The target could make its pair, so it is the supervisor that was refused. */
    if (result < 0 && connection.theirs >= 0) {
        disconnect(injection, &connection);
        result = connect_by_address(injection, pid, &connection);
    }
    if (result >= 0)
        result = deliver(injection, &connection, descriptor);
    disconnect(injection, &connection);
    return result;
}
