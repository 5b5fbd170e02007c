#include "support/http/address.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "support/system/file.h"

enum {
    BACKLOG = 128,
    SEND_BUFFER_BYTES = 256 << 10, /* or the kernel would keep megabytes for each client that does not read */
};

struct endpoint {
    const char *host, *port;
    bool is_bracketed;
};

static bool is_port(const char *text)
{
    size_t digits = strspn(text, "0123456789");
    return digits && !text[digits] && strtoull(text, NULL, 10) <= UINT16_MAX;
}

static bool split(struct arena *arena, const char *address, struct endpoint *endpoint,
                  struct problem *problem)
{
    const char *colon = strrchr(address, ':');
    size_t length = colon ? (size_t)(colon - address) : 0;
    bool is_bracketed = length > 2 && *address == '[' && colon[-1] == ']';
    const char *host =
        is_bracketed ? arena_text(arena, address + 1, length - 2) : arena_text(arena, address, length);
    *endpoint = (struct endpoint){colon ? host : "127.0.0.1", colon ? colon + 1 : address, is_bracketed};
    if (!is_port(endpoint->port) || strpbrk(host, is_bracketed ? "[]" : "[]:/"))
        return problem_set(problem,
                           "--listen takes PORT, HOST:PORT or [IPV6]:PORT, with a port up to 65535, not '%s'",
                           address);
    if (!*endpoint->host)
        return problem_set(problem,
                           "--listen %s names no host; give %s for this machine alone, or 0.0.0.0:%s for "
                           "every network",
                           address, endpoint->port, endpoint->port);
    return true;
}

/* A name that has both kinds of address is taken for IPv4, as a bare port is. */
static const struct addrinfo *choose(const struct addrinfo *found)
{
    for (const struct addrinfo *each = found; each; each = each->ai_next)
        if (each->ai_family == AF_INET)
            return each;
    return found;
}

static int open_socket(const struct addrinfo *place)
{
    int listener = socket(place->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (listener < 0)
        return -1;
    setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    setsockopt(listener, SOL_SOCKET, SO_SNDBUF, &(int){SEND_BUFFER_BYTES}, sizeof(int));
    if (place->ai_family == AF_INET6)
        setsockopt(listener, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int));
    if (bind(listener, place->ai_addr, place->ai_addrlen) != 0 || listen(listener, BACKLOG) != 0) {
        int cause = errno;
        file_close(&listener);
        errno = cause;
    }
    return listener;
}

static void describe(int listener, struct buffer *out)
{
    struct sockaddr_storage place = {0};
    socklen_t size = sizeof place;
    char host[NI_MAXHOST] = "";
    char port[NI_MAXSERV] = "";
    if (getsockname(listener, (struct sockaddr *)&place, &size) == 0)
        getnameinfo((struct sockaddr *)&place, size, host, sizeof host, port, sizeof port,
                    NI_NUMERICHOST | NI_NUMERICSERV);
    buffer_printf(out, strchr(host, ':') ? "[%s]:%s" : "%s:%s", host, port);
}

static const char *remedy_for(int cause)
{
    switch (cause) {
    case EADDRINUSE:
        return "; choose another port, or 0 for any that is free";
    case EADDRNOTAVAIL:
        return "; it is not an address of this machine";
    case EACCES:
        return "; a port below 1024 takes privilege";
    default:
        return "";
    }
}

static int listen_at(const char *address, const struct endpoint *endpoint, struct problem *problem)
{
    struct addrinfo wanted = {.ai_socktype = SOCK_STREAM,
                              .ai_family = endpoint->is_bracketed ? AF_INET6 : AF_UNSPEC,
                              .ai_flags = AI_NUMERICSERV | (endpoint->is_bracketed ? AI_NUMERICHOST : 0)};
    struct addrinfo *found;
    int failure = getaddrinfo(endpoint->host, endpoint->port, &wanted, &found);
    if (failure) {
        problem_describe(problem, "cannot listen on %s: %s", address,
                         endpoint->is_bracketed ? "that is no IPv6 address" : gai_strerror(failure));
        return -1;
    }
    int listener = open_socket(choose(found));
    if (listener < 0)
        problem_describe(problem, "cannot listen on %s: %s%s", address, strerror(errno), remedy_for(errno));
    freeaddrinfo(found);
    return listener;
}

int address_listen(const char *address, struct buffer *bound, struct problem *problem)
{
    struct arena arena = {0};
    struct endpoint endpoint;
    int listener = split(&arena, address, &endpoint, problem) ? listen_at(address, &endpoint, problem) : -1;
    if (listener >= 0)
        describe(listener, bound);
    arena_free(&arena);
    return listener;
}
