/* namespaces: fires test:place many times with the inode of its UTS namespace, and then again in a new one.
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <sched.h>
#include <sys/sdt.h>
#include <sys/stat.h>

static void fire(void)
{
    struct stat status = {0};
    stat("/proc/self/ns/uts", &status);
    for (int i = 0; i < 50; i++)
        STAP_PROBE1(test, place, status.st_ino);
}

int main(void)
{
    fire();
    if (unshare(CLONE_NEWUTS) != 0)
        return 1;
    fire();
    return 0;
}
