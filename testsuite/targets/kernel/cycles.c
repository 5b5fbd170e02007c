/* Passes the processor's cycle counter to a marker, three times. */
#include <sys/sdt.h>
#include <unistd.h>

static unsigned long read_counter(void)
{
#ifdef __x86_64__
    return __builtin_ia32_rdtsc();
#else
    unsigned long ticks;
    __asm__ volatile("isb; mrs %0, cntvct_el0" : "=r"(ticks));
    return ticks;
#endif
}

int main(void)
{
    for (int i = 0; i < 3; i++) {
        DTRACE_PROBE1(test, now, read_counter());
        usleep(1000);
    }
    return 0;
}
