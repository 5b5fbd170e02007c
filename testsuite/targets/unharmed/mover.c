/* mover WAY MOVES HITS CGROUP CGROUP: goes back and forth between the cgroups, and in each passes its inode
 * to a marker so many times. It moves itself by `fopen`, `open` or `openat`, or is moved by its `parent`, and
 * meanwhile passes 0. */
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sdt.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

__attribute__((noinline)) static void fire(long hits, long inode)
{
    for (long i = 0; i < hits; i++)
        STAP_PROBE1(mover, hit, inode);
}

static int opened(int descriptor)
{
    if (descriptor < 0)
        exit(EXIT_FAILURE);
    return descriptor;
}

static long move(const char *way, const char *folder, pid_t pid, long hits_while_open)
{
    char path[4096];
    snprintf(path, sizeof path, "%s/cgroup.procs", folder);
    int parent = opened(open(folder, O_RDONLY));
    FILE *file = strcmp(way, "fopen") == 0    ? fopen(path, "w")
                 : strcmp(way, "openat") == 0 ? fdopen(opened(openat(parent, "cgroup.procs", O_WRONLY)), "w")
                                              : fdopen(opened(open(path, O_WRONLY)), "w");
    fire(hits_while_open, 0);
    struct stat status;
    if (!file || fprintf(file, "%d", pid) < 0 || fclose(file) != 0 || fstat(parent, &status) != 0)
        exit(EXIT_FAILURE);
    close(parent);
    return (long)status.st_ino;
}

int main(int count, char **arguments)
{
    (void)count;
    long moves = strtol(arguments[2], NULL, 10);
    long hits = strtol(arguments[3], NULL, 10);
    if (strcmp(arguments[1], "parent") != 0) {
        for (long i = 0; i < moves; i++)
            fire(hits, move(arguments[1], arguments[4 + i % 2], getpid(), hits));
        return 0;
    }
    atomic_long *inode = mmap(NULL, sizeof *inode, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pid_t child = fork();
    for (long i = 0; i < moves; i++) {
        if (child) {
            usleep(100000);
            *inode = move("open", arguments[4 + i % 2], child, 0);
            while (*inode)
                usleep(1000);
        } else {
            while (!*inode)
                fire(1, 0);
            fire(hits, *inode);
            *inode = 0;
        }
    }
    return child && wait(NULL) != child;
}
