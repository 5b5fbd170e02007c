/* A library. STEP tells its builds apart. */
#include <sys/sdt.h>

#ifndef STEP
#define STEP 0
#endif

long tick(long number);
long report(void);

int verbosity = 1;
int unused_here = 2;
struct {
    int first, second;
} settings = {1, 2};

long tick(long number)
{
    STAP_PROBE(library, tick);
    return number + STEP;
}

long report(void)
{
    return verbosity + settings.second;
}
