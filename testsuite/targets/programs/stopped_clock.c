/* Preloaded, this stops the clock by which PostgreSQL flushes its statistics, taking locks as it does. */
#include <sys/time.h>

int gettimeofday(struct timeval *restrict tv, void *restrict tz)
{
    (void)tz;
    *tv = (struct timeval){.tv_sec = 1700000000};
    return 0;
}
