#include "trace/ctf/watermark.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "support/system/file.h"

static char *path_in(const char *folder)
{
    return arena_printf(NULL, "%s/.watermark", folder);
}

static int open_in(const char *folder, int flags)
{
    char *path = path_in(folder);
    int descriptor = open(path, flags | O_CLOEXEC | O_NONBLOCK, PRIVATE_FILE);
    free(path);
    return descriptor;
}

int watermark_begin(const char *folder)
{
    int descriptor = open_in(folder, O_WRONLY | O_CREAT);
    if (descriptor >= 0)
        fcntl(descriptor, F_SETLK, &(struct flock){.l_type = F_WRLCK});
    return descriptor;
}

/* On a full disk, a follower sees no progress, which is true of the trace too. */
void watermark_write(int descriptor, int64_t time)
{
    if (descriptor >= 0)
        TEMP_FAILURE_RETRY(pwrite(descriptor, &time, sizeof time, 0));
}

void watermark_end(const char *folder, int *descriptor)
{
    if (*descriptor < 0)
        return;
    char *path = path_in(folder);
    unlink(path);
    free(path);
    file_close(descriptor);
}

bool watermark_read(const char *folder, int64_t *time)
{
    struct flock lock = {.l_type = F_RDLCK};
    int descriptor = open_in(folder, O_RDONLY);
    bool is_locked = descriptor >= 0 && fcntl(descriptor, F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
    if (!is_locked || pread(descriptor, time, sizeof *time, 0) != sizeof *time)
        *time = 0;
    file_close(&descriptor);
    return is_locked;
}
