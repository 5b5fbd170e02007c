/* Markers of one name at two sites, each with a semaphore and operands of its own. The second passes a struct
 * by value. */
#define _SDT_HAS_SEMAPHORES 1
#include <sys/sdt.h>

#include "../marker_text.h"

struct wide {
    long first, second, third;
};

__attribute__((section(".probes"))) volatile unsigned short test_twice_semaphore;
__attribute__((section(".probes"))) volatile unsigned short other_twice_semaphore;

int main(int argc, char **argv)
{
    static volatile struct wide wide = {7, 8, 9};
    (void)argv;
    if (test_twice_semaphore)
        STAP_PROBE3(test, twice, argc, 2, 3);
    /* clang-format off */
    if (other_twice_semaphore)
#ifdef __x86_64__
        __asm__ volatile(STAP_PROBE_ASM(other, twice, -4@$-4 24@(%%rsi) 8@16(%%rsi)) : : "S"(&wide));
#else
        __asm__ volatile(MARKER_WITH_TEXT(other, twice, other_twice_semaphore, "-4@-4 24@[%0] 8@[%0, 16]") : : "r"(&wide));
#endif
    /* clang-format on */
    return 0;
}
