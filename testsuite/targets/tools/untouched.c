/* untouched: gives system calls strings from pages that it has never touched. The folder must have a FIFO
 * "pipe". */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

/* The text starts so many bytes before the end of a page that is there. */
static const char *straddling(const char *text, size_t before)
{
    size_t page = (size_t)getpagesize();
    int file = memfd_create("", 0);
    if (pwrite(file, text, strlen(text) + 1, (off_t)(page - before)) < 0)
        abort();
    char *pages = mmap(NULL, 2 * page, PROT_READ, MAP_PRIVATE, file, 0);
    (void)*(volatile char *)pages;
    madvise(pages + page, page, MADV_DONTNEED);
    close(file);
    return pages + page - before;
}

static const char *untouched(const char *text)
{
    return straddling(text, 0);
}

int main(void)
{
    char *arguments[] = {"true", NULL};
    close(creat(untouched("made"), 0600));
    syscall(SYS_renameat2, AT_FDCWD, untouched("made"), AT_FDCWD, untouched("renamed"), 0);
    syscall(SYS_symlinkat, "touched", AT_FDCWD, straddling("across pages", 4));
    syscall(SYS_unlinkat, AT_FDCWD, untouched("missing"), 0);
    syscall(SYS_unlinkat, AT_FDCWD, untouched(""), 0);
    syscall(SYS_unlinkat, AT_FDCWD, 8, 0);
    if (!fork())
        return execv(untouched("/bin/true"), arguments);
    wait(NULL);
    if (!fork())
        return (int)syscall(SYS_execveat, open("/bin", O_PATH), untouched("true"), arguments, NULL, 0);
    wait(NULL);
    return open(untouched("pipe"), O_RDONLY) < 0;
}
