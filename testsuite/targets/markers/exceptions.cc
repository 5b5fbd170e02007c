// Markers beside calls that throw, and in the code that runs as an exception passes.
#include <cstdio>
#include <sys/sdt.h>

#include "../optimiser.h"

struct Guard {
    ~Guard()
    {
        STAP_PROBE(test, hit);
    }
};

static NOINLINE void maybe_throw(int value)
{
    if (value % 2)
        throw value;
}

static NOINLINE void guarded(int value)
{
    Guard guard;
    maybe_throw(0);
    STAP_PROBE(test, hit);
    maybe_throw(value);
}

int main()
{
    int caught = 0;
    for (int i = 0; i < 100; i++) {
        try {
            guarded(i);
        } catch (int) {
            STAP_PROBE(test, hit);
            caught++;
        }
    }
    std::printf("caught %d\n", caught);
}
