/* Looking at a target's descriptors from outside. */
#include <fcntl.h>
#include <linux/major.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <termios.h>
#include <unistd.h>

#include "runtime/inprocess/calls/calls.h"
#include "support/system/file.h"

enum {
    OF_ONE_THREAD = O_EXCL, /* PIDFD_THREAD, from Linux 6.9 */
    PTMX_MINOR = 2,
};

struct descriptor_path {
    char text[sizeof "/proc/-2147483648/fdinfo/-2147483648"];
};

static struct descriptor_path path_in(const char *folder, const struct call *call, unsigned argument)
{
    struct descriptor_path path;
    snprintf(path.text, sizeof path.text, "/proc/%d/%s/%d", call->thread->tid, folder,
             (int)call->arguments[argument]);
    return path;
}

struct stat open_file_status(const struct call *call, unsigned argument)
{
    /* A server that does not answer must not hold up the supervisor. */
    struct statx found;
    if (statx(AT_FDCWD, path_in("fd", call, argument).text, AT_STATX_DONT_SYNC, STATX_TYPE, &found) != 0)
        return (struct stat){0};
    return (struct stat){.st_mode = found.stx_mode,
                         .st_rdev = makedev(found.stx_rdev_major, found.stx_rdev_minor)};
}

bool open_file_blocks(const struct call *call, unsigned argument)
{
    static const char LABEL[] = "flags:";
    char *text = file_read_text(NULL, path_in("fdinfo", call, argument).text);
    const char *line = text ? strstr(text, LABEL) : NULL;
    bool blocks = line && !(strtoul(line + strlen(LABEL), NULL, 8) & O_NONBLOCK);
    free(text);
    return blocks;
}

/* Negative if that is refused. */
static int copy_descriptor(const struct call *call, unsigned argument)
{
    int owner = (int)syscall(SYS_pidfd_open, call->thread->tid, OF_ONE_THREAD);
    if (owner < 0)
        owner = (int)syscall(SYS_pidfd_open, call->thread->pid, 0);
    int copy = (int)syscall(SYS_pidfd_getfd, owner, (int)call->arguments[argument], 0);
    file_close(&owner);
    return copy;
}

/* Docker's seccomp filter refuses pidfd_getfd(), so the thread itself must ask, if its own filters let it. */
static bool ask_for_option(const struct call *call, unsigned argument, int name, void *value, size_t size)
{
    const struct space *space = call->thread->space;
    struct injection injection;
    bool ok = space && inject_begin(&injection, call->thread->tid, space->memory,
                                    space->agent ? agent_stub(space) : 0);
    if (ok) {
        uint64_t place = injection.scratch + sizeof(uint64_t);
        ok = tracee_write(space->memory, injection.scratch, &(socklen_t){(socklen_t)size},
                          sizeof(socklen_t)) &&
             INJECT(&injection, SYS_getsockopt, call->arguments[argument], SOL_SOCKET, (uint64_t)name, place,
                    injection.scratch) == 0 &&
             tracee_read(space->memory, place, value, size);
        inject_end(&injection);
    }
    return ok;
}

bool open_file_option(const struct call *call, unsigned argument, int name, void *value, size_t size)
{
    if (!S_ISSOCK(open_file_status(call, argument).st_mode))
        return false;
    int copy = copy_descriptor(call, argument);
    if (copy < 0)
        return ask_for_option(call, argument, name, value, size);
    bool ok = getsockopt(copy, SOL_SOCKET, name, value, &(socklen_t){(socklen_t)size}) == 0;
    file_close(&copy);
    return ok;
}

struct terminal_wait open_file_terminal_wait(const struct call *call, unsigned argument)
{
    /* The master of a pseudoterminal answers with the settings of its other end. */
    struct stat status = open_file_status(call, argument);
    if (!S_ISCHR(status.st_mode) || status.st_rdev == makedev(TTYAUX_MAJOR, PTMX_MINOR))
        return (struct terminal_wait){0};
    struct termios settings;
    int copy = copy_descriptor(call, argument);
    bool is_raw = tcgetattr(copy, &settings) == 0 && !(settings.c_lflag & ICANON);
    file_close(&copy);
    return is_raw ? (struct terminal_wait){settings.c_cc[VMIN], settings.c_cc[VTIME]}
                  : (struct terminal_wait){0};
}
