#include "support/system/start.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "support/system/portable.h"

static void out_of_memory(void)
{
    fputs("tscript: error: out of memory\n", stderr);
    _exit(EXIT_FAILURE);
}

bool start_program(void)
{
    memory_on_exhaustion(out_of_memory);
    portable_settle();
    /* If a standard descriptor were closed, one of our own files would take its number. */
    for (int descriptor = STDIN_FILENO; descriptor <= STDERR_FILENO; descriptor++)
        if (fcntl(descriptor, F_GETFD) < 0 && open("/dev/null", O_RDONLY | O_CLOEXEC) < 0)
            return false;
    return true;
}
