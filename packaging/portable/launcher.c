/* bin/tscript and bin/tscript-run in the archive of `make dist`. It is linked statically, and starts the
 * portable program of its own name in ../lib/tscript. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support/system/file.h"
#include "support/system/portable.h"

int main(int argc, char **argv)
{
    static struct arena arena;
    const char *path = file_read_link(&arena, "/proc/self/exe");
    if (!path) {
        fprintf(stderr, "tscript: error: cannot read /proc/self/exe: %s; mount /proc\n", strerror(errno));
        return EXIT_FAILURE;
    }
    const char *name = file_base_name(path);
    const char *folder = arena_printf(&arena, "%.*s../lib/tscript", (int)(name - path), path);
    portable_execute(folder, name, argv + (argc > 0));
    fprintf(stderr,
            "tscript: error: cannot start the program in %s: %s; keep the unpacked folder whole, and link to "
            "its bin/%s\n",
            folder, strerror(errno), name);
    return EXIT_FAILURE;
}
