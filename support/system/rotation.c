#include "support/system/rotation.h"

#include <fcntl.h>
#include <unistd.h>

#include "support/system/file.h"

/* Whoever can write to the folder must not be able to lead the output elsewhere, or to block it. */
static bool reopen(int descriptor, const char *path, mode_t mode)
{
    struct stat status;
    int fresh = open(path, O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, mode);
    bool ok = fresh >= 0 && fstat(fresh, &status) == 0 && S_ISREG(status.st_mode) && status.st_nlink == 1 &&
              dup3(fresh, descriptor, O_CLOEXEC) >= 0;
    file_close(&fresh);
    return ok;
}

void rotation_follow(int descriptor, const char *path)
{
    /* This comes first, as the target may be writing too. */
    off_t position = lseek(descriptor, 0, SEEK_CUR);
    struct stat status;
    if (fstat(descriptor, &status) != 0 || !S_ISREG(status.st_mode) ||
        (path && !file_is(path, &status) && reopen(descriptor, path, status.st_mode & DEFFILEMODE)))
        return;
    /* A shell's `>` opens without O_APPEND. */
    if (position > status.st_size)
        lseek(descriptor, 0, SEEK_END);
}
