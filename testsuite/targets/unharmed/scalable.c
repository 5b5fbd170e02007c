/* Keeps a value in all of a scalable vector and its predicate, without any system call, until it gets
 * SIGUSR1. A system call would clear all but the first 16 bytes. */
#include <signal.h>
#include <stdio.h>
#include <sys/sdt.h>

static volatile sig_atomic_t is_over;

static void end(int signal)
{
    is_over = signal;
}

int main(void)
{
    long lanes = 0;
    long kept = -1;
    signal(SIGUSR1, end);
    puts("ready");
    fflush(stdout);
#ifdef __aarch64__
    __asm__ volatile(".arch_extension sve; dup z3.d, 1; ptrue p2.d\n"
                     "1:" STAP_PROBE_ASM(test, hit, 0) "ldr %w0, %2; cbz %w0, 1b\n"
                                                       "uaddv d3, p2, z3.d; fmov %0, d3; cntd %1"
                     : "=&r"(kept), "=r"(lanes)
                     : "Q"(is_over)
                     : "v3", "memory");
#endif
    puts(kept == lanes ? "unharmed" : "harmed");
    return 0;
}
