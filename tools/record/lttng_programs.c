#include "tools/record/lttng_programs.h"

#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/inotify.h>
#include <sys/socket.h>
#include <unistd.h>

#include "support/system/file.h"
#include "tools/tracef/announce.h"

#define LOCK_NAME "tscript.lock"

enum {
    MAX_ENVIRONMENT_BYTES = 1 << 24,
};

/* One of a program's two connections. */
struct lttng_caller {
    int connection;
    int answer; /* on which the recorder will say that it has attached; -1 once we have hung up */
};

/* For the releases up to 2.14, and for later ones */
static const char *const SOCKET_NAMES[LTTNG_SOCKETS] = {"lttng-ust-sock-8", "lttng-ust-sock-11"};
static const char OPENED_PREFIX[] = "lttng-ust-wait-";

static const char *own_home(void)
{
    return getenv("LTTNG_HOME") ? getenv("LTTNG_HOME") : getenv("HOME");
}

/* NULL if there is none. Under sudo, the home may be that of another user, whose LTTng needs the folder. */
static const char *own_folder(struct arena *arena)
{
    struct stat status;
    const char *home = own_home() ? file_real_path(arena, own_home()) : NULL;
    return home && stat(home, &status) == 0 && status.st_uid == geteuid()
               ? arena_printf(arena, "%s/.lttng", home)
               : NULL;
}

/* Calls connect() or bind(). Returns the socket, or -1. */
static int use_socket(const char *folder, const char *name, bool binds)
{
    int place = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    struct sockaddr_un address = tscript_socket_address(place, name);
    int descriptor = place < 0 ? -1 : socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (descriptor >= 0 && binds)
        unlinkat(place, name, 0);
    if (descriptor >= 0 &&
        (binds ? bind(descriptor, (const struct sockaddr *)&address, sizeof address) != 0 ||
                     listen(descriptor, SOMAXCONN) != 0
               : connect(descriptor, (const struct sockaddr *)&address, sizeof address) != 0))
        file_close(&descriptor);
    file_close(&place);
    return descriptor;
}

/* To a daemon, this looks like a program that ends at once. */
static bool is_answered(const char *folder, const char *name)
{
    int connection = use_socket(folder, name, false);
    bool is_there = connection >= 0;
    file_close(&connection);
    return is_there;
}

bool lttng_daemon_is_running(struct arena *arena)
{
    const char *folder = own_folder(arena);
    return folder && is_answered(folder, "client-lttng-sessiond");
}

static void watch(const struct lttng_listener *listener, int descriptor)
{
    epoll_ctl(listener->events, EPOLL_CTL_ADD, descriptor,
              &(struct epoll_event){EPOLLIN, {.fd = descriptor}});
}

/* A process that we have forked may still have it open, which would keep it among the events. */
static void forget(const struct lttng_listener *listener, int *descriptor)
{
    epoll_ctl(listener->events, EPOLL_CTL_DEL, *descriptor, NULL);
    file_close(descriptor);
}

static char *path_in(const struct lttng_listener *listener, const char *name)
{
    return arena_printf(NULL, "%s/%s", listener->folder, name);
}

/* A daemon that starts later replaces the socket, and removes that when it ends. */
static bool is_in_place(const struct lttng_listener *listener, size_t number)
{
    char *path = path_in(listener, SOCKET_NAMES[number]);
    bool is_ours =
        listener->sockets[number].descriptor >= 0 && file_is(path, &listener->sockets[number].status);
    free(path);
    return is_ours;
}

/* Returns whether programs could reach us before. */
static bool claim_sockets(struct lttng_listener *listener)
{
    bool had_all = true;
    for (size_t i = 0; i < LTTNG_SOCKETS; i++) {
        if (is_in_place(listener, i))
            continue;
        had_all = false;
        if (is_answered(listener->folder, "client-lttng-sessiond"))
            break;
        char *path = path_in(listener, SOCKET_NAMES[i]);
        forget(listener, &listener->sockets[i].descriptor);
        mkdir(listener->folder, S_IRWXU);
        listener->sockets[i].descriptor = use_socket(listener->folder, SOCKET_NAMES[i], true);
        if (listener->sockets[i].descriptor >= 0 && stat(path, &listener->sockets[i].status) == 0)
            watch(listener, listener->sockets[i].descriptor);
        free(path);
    }
    return had_all;
}

void lttng_listener_open(struct lttng_listener *listener, struct arena *arena)
{
    *listener =
        (struct lttng_listener){.events = -1, .lock = -1, .openings = -1, .folder = own_folder(arena)};
    for (size_t i = 0; i < LTTNG_SOCKETS; i++)
        listener->sockets[i].descriptor = -1;
    if (!listener->folder)
        return;
    mkdir(listener->folder, S_IRWXU);
    listener->lock = open(arena_printf(arena, "%s/" LOCK_NAME, listener->folder),
                          O_RDWR | O_CREAT | O_CLOEXEC, PRIVATE_FILE);
    if (listener->lock < 0 || flock(listener->lock, LOCK_EX | LOCK_NB) != 0 ||
        (listener->events = epoll_create1(EPOLL_CLOEXEC)) < 0) {
        file_close(&listener->lock);
        return;
    }
    listener->openings = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
    if (listener->openings >= 0 && inotify_add_watch(listener->openings, "/dev/shm", IN_OPEN) >= 0)
        watch(listener, listener->openings);
    claim_sockets(listener);
}

/* The library introduces itself on each connection. If that were left unread, it would see a reset, and try
 * again and again. */
static bool read_introduction(int connection)
{
    char bytes[4096];
    return read(connection, bytes, sizeof bytes) > 0;
}

void lttng_listener_close(struct lttng_listener *listener, bool is_owner)
{
    if (listener->events < 0)
        return;
    for (size_t i = 0; i < LTTNG_SOCKETS; i++) {
        char *path = path_in(listener, SOCKET_NAMES[i]);
        if (is_owner && is_in_place(listener, i))
            unlink(path);
        file_close(&listener->sockets[i].descriptor);
        free(path);
    }
    if (is_owner) {
        char *path = path_in(listener, LOCK_NAME);
        unlink(path);
        rmdir(listener->folder);
        free(path);
    }
    vector_each(caller, &listener->callers) {
        if (is_owner)
            read_introduction(caller->connection);
        file_close(&caller->connection);
        file_close(&caller->answer);
    }
    free(listener->callers.items);
    file_close(&listener->openings);
    file_close(&listener->lock);
    file_close(&listener->events);
}

static bool has_library_started(int openings)
{
    _Alignas(struct inotify_event) char bytes[16 * (sizeof(struct inotify_event) + NAME_MAX + 1)];
    bool has_started = false;
    ssize_t size = read(openings, bytes, sizeof bytes);
    for (const char *next = bytes; size > 0 && next < bytes + size;) {
        const struct inotify_event *event = (const struct inotify_event *)next;
        has_started |= event->mask & IN_Q_OVERFLOW ||
                       (event->len && strncmp(event->name, OPENED_PREFIX, strlen(OPENED_PREFIX)) == 0);
        next += sizeof *event + event->len;
    }
    return has_started;
}

static void hang_up(const struct lttng_listener *listener, struct lttng_caller *caller)
{
    forget(listener, &caller->answer);
    shutdown(caller->connection, SHUT_WR);
    watch(listener, caller->connection);
}

static void take_call(struct lttng_listener *listener, int socket, struct lttng_host *host)
{
    struct ucred peer = {0};
    struct lttng_caller caller = {accept4(socket, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK), -1};
    if (caller.connection < 0)
        return;
    getsockopt(caller.connection, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    int ends[2];
    bool is_greeted = peer.pid > 0 && peer.uid == geteuid() &&
                      socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0;
    if (is_greeted) {
        send(ends[0], &(char){ANNOUNCE_VERSION}, 1, MSG_NOSIGNAL);
        watch(listener, caller.answer = ends[0]);
    } else {
        hang_up(listener, &caller);
    }
    vector_push(NULL, &listener->callers, caller);
    if (is_greeted)
        host->greet(host, peer.pid, ends[1]);
}

void lttng_listener_serve(struct lttng_listener *listener, struct lttng_host *host)
{
    struct epoll_event event;
    if (epoll_wait(listener->events, &event, 1, 0) != 1)
        return;
    int source = event.data.fd;
    vector_each(caller, &listener->callers) {
        if (source == caller->answer) {
            hang_up(listener, caller);
            return;
        }
        if (source == caller->connection) {
            read_introduction(source);
            forget(listener, &caller->connection);
            *caller = listener->callers.items[--listener->callers.count];
            return;
        }
    }
    if (source != listener->openings)
        take_call(listener, source, host);
    else if (has_library_started(source) && !claim_sockets(listener))
        host->look_for_programs(host);
}

/* The value of a variable among these NUL-separated ones, or NULL. */
static const char *find_variable(const struct buffer *environment, const char *start)
{
    for (size_t at = 0; at < environment->length; at += strlen(environment->bytes + at) + 1)
        if (strncmp(environment->bytes + at, start, strlen(start)) == 0)
            return environment->bytes + at + strlen(start);
    return NULL;
}

bool lttng_is_own_program(pid_t pid, const char *maps)
{
    if (!strstr(maps, "/liblttng-ust.so."))
        return false;
    struct buffer environment = {0};
    char *path = arena_printf(NULL, "/proc/%d/environ", pid);
    file_read(path, MAX_ENVIRONMENT_BYTES, &environment);
    const char *home = find_variable(&environment, "LTTNG_HOME=");
    bool is_own = file_is_same(home ? home : find_variable(&environment, "HOME="), own_home());
    buffer_free(&environment);
    free(path);
    return is_own;
}
