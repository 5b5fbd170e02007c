/* Passes the processor's cycle counter to a marker, three times. */
#include <sys/sdt.h>
#include <unistd.h>

int main(void)
{
    for (int i = 0; i < 3; i++) {
        DTRACE_PROBE1(test, now, __builtin_ia32_rdtsc());
        usleep(1000);
    }
    return 0;
}
