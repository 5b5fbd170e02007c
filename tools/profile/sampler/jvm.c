#include "tools/profile/sampler/jvm.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "runtime/tracee.h"
#include "support/system/clock.h"
#include "support/system/file.h"

#define COMMAND "Compiler.perfmap"
#define LARGEST_FILE (UINT64_C(1) << 28)
#define PATIENCE (2 * SECOND)

/* -1 unless it is that very process which listens. */
static int connect_to(pid_t pid, pid_t own_pid, int folder)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/.java_pid%d", folder, own_pid);
    struct timeval patience = {.tv_sec = PATIENCE / SECOND};
    struct stat status;
    struct ucred peer = {0};
    int link = lstat(address.sun_path, &status) == 0 && S_ISSOCK(status.st_mode)
                   ? socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)
                   : -1;
    if (link >= 0 &&
        (setsockopt(link, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience) != 0 ||
         setsockopt(link, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience) != 0 ||
         connect(link, (const struct sockaddr *)&address, sizeof address) != 0 ||
         getsockopt(link, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) != 0 || peer.pid != pid))
        file_close(&link);
    return link;
}

static const char *way_to(struct arena *arena, pid_t pid, const char *part_of_path)
{
    mapping_list mappings = mappings_read(arena, pid);
    vector_each(mapping, &mappings)
        if (strstr(mapping->path, part_of_path))
            return mapping_way_to_file(arena, pid, mapping);
    return NULL;
}

static bool file_has(const char *path, const char *bytes, size_t size)
{
    struct buffer content = {0};
    bool has = path && file_read(path, LARGEST_FILE, &content) && content.length &&
               memmem(content.bytes, content.length, bytes, size);
    buffer_free(&content);
    return has;
}

/* One that does not listen, or is too old, would print its threads' stacks instead. The first of the
 * capabilities in the counters that it shares is that of listening. */
static bool would_answer(struct arena *arena, pid_t pid)
{
    static const char LISTENS[] = "sun.rt.jvmCapabilities\0"
                                  "1";
    return file_has(way_to(arena, pid, "/hsperfdata_"), LISTENS, sizeof LISTENS - 1) &&
           file_has(way_to(arena, pid, "/libjvm.so"), COMMAND, sizeof COMMAND);
}

/* The thread of this name takes SIGQUIT. Without it the signal would end the process, or wait until the
 * request has gone. */
static bool can_be_woken(pid_t pid)
{
    struct arena arena = {0};
    pid_list threads = tracee_threads(&arena, pid);
    bool has_dispatcher = false;
    vector_each(thread, &threads) {
        char name[16] = "";
        tracee_name(*thread, name);
        has_dispatcher |= strcmp(name, "Signal Dispatch") == 0;
    }
    bool can =
        has_dispatcher && tracee_status(pid, "SigCgt", 16) & signal_bit(SIGQUIT) && would_answer(&arena, pid);
    arena_free(&arena);
    return can;
}

/* A JVM starts to listen when it gets SIGQUIT and finds this file. */
static int wake(pid_t pid, pid_t own_pid, int folder)
{
    char name[sizeof ".attach_pid2147483647"];
    snprintf(name, sizeof name, ".attach_pid%d", own_pid);
    int request =
        can_be_woken(pid) ? openat(folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, PRIVATE_FILE) : -1;
    if (request < 0)
        return -1;
    file_close(&request);
    int link = -1;
    bool is_sent = kill(pid, SIGQUIT) == 0;
    for (int64_t end = clock_now() + PATIENCE;
         is_sent && link < 0 && clock_now() < end && !tracee_is_ending(pid);) {
        clock_sleep(5 * MILLISECOND);
        link = connect_to(pid, own_pid, folder);
    }
    unlinkat(folder, name, 0);
    return link;
}

bool jvm_write_map(pid_t pid, pid_t own_pid, int folder)
{
    /* The protocol's version, the operation, and three arguments */
    static const char REQUEST[] = "1\0jcmd\0" COMMAND "\0\0";
    int link = connect_to(pid, own_pid, folder);
    link = link >= 0 ? link : wake(pid, own_pid, folder);
    char status = 0;
    bool ok = link >= 0 && send(link, REQUEST, sizeof REQUEST, MSG_NOSIGNAL) == sizeof REQUEST &&
              read(link, &status, 1) == 1;
    file_close(&link);
    return ok && status == '0';
}
