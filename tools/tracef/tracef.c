/* The library behind <lttng/tracef.h>. It formats the message and passes an ordinary marker, so a recording
 * or a script probes it like any other. */
#include <lttng/tracef.h>

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <limits.h>
#include <sys/mman.h>
#include <unistd.h>

#include "arch/marker.h"
#include "tools/tracef/announce.h"

enum {
    SHORT_MESSAGE_BYTES = 512
};

/* The marker's semaphore. The kernel can raise only one that is in the file, as this section is. */
__attribute__((section(".probes"))) volatile unsigned short tscript_tracef_enabled;

static inline void pass_marker(const char *message)
{
    MARKER_WITH_POINTER(lttng_ust_tracef, event, tscript_tracef_enabled, message);
}

void tscript_vtracef(const char *format, va_list arguments)
{
    int error = errno;
    char on_stack[SHORT_MESSAGE_BYTES];
    va_list again;
    va_copy(again, arguments);
    int length = vsnprintf(on_stack, sizeof on_stack, format, arguments);
    char *on_heap = length >= (int)sizeof on_stack ? malloc((size_t)length + 1) : NULL;
    if (on_heap)
        vsnprintf(on_heap, (size_t)length + 1, format, again);
    va_end(again);
    if (length >= 0)
        pass_marker(on_heap ? on_heap : on_stack);
    free(on_heap);
    errno = error;
}

void tscript_tracef(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    tscript_vtracef(format, arguments);
    va_end(arguments);
}

/* Without it, only a recording that is running already can take the program. */
static bool wear_badge(const char *folder)
{
    char badge[ANNOUNCE_BADGE_BYTES];
    tscript_badge(folder, badge);
    int descriptor = memfd_create(badge, MFD_CLOEXEC);
    if (descriptor < 0)
        return false;
    bool is_worn = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE, descriptor, 0) != MAP_FAILED;
    close(descriptor);
    return is_worn;
}

/* It runs before the program's own constructors, which may call tracef() too. */
__attribute__((constructor(101))) static void find_recording(void)
{
    int error = errno;
    char folder[PATH_MAX];
    if (tscript_state_folder(folder, sizeof folder)) {
        wear_badge(folder);
        DIR *stream = tscript_tracef_enabled ? NULL : opendir(folder);
        for (const struct dirent *entry; stream && (entry = readdir(stream));)
            if (fnmatch("*" ANNOUNCE_SUFFIX, entry->d_name, 0) == 0 &&
                tscript_announce(dirfd(stream), entry->d_name))
                break;
        if (stream)
            closedir(stream);
    }
    errno = error;
}
