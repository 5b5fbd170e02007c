/* memory MODE: fires test:address with pointers, good and bad, and then prints "survived". */
#include <fcntl.h>
#include <linux/seccomp.h>
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/sdt.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "../optimiser.h"

enum {
    PAGE = 4096
};

#define WILD ((const char *)0x7000dead0000)

static sigjmp_buf recovery;

static NOINLINE void offer(const void *address)
{
    STAP_PROBE1(test, address, address);
    __asm__ volatile("" ::: "memory");
}

static void offer_all(void)
{
    char *pages = mmap(NULL, 3 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char *beyond_file = mmap(NULL, PAGE, PROT_READ, MAP_SHARED, memfd_create("empty", 0), 0);
    mprotect(pages + 2 * PAGE, PAGE, PROT_NONE);
    offer(pages); /* never touched */
    offer(memcpy(pages + 2 * PAGE - 5, "edge", 5));
    offer(memcpy(pages + 2 * PAGE - 4, (const char[]){'o', 'v', 'e', 'r'}, 4));
    offer(NULL);
    offer(WILD);
    offer((const void *)UINT64_C(0xdead000000000000));
    offer(beyond_file);
    offer("still fine");
}

static void recover(int signal)
{
    siglongjmp(recovery, signal);
}

static int fault_while_blocked(void)
{
    sigset_t mask;
    struct sigaction action = {.sa_handler = recover};
    sigaction(SIGSEGV, &action, NULL);
    sigemptyset(&mask);
    sigaddset(&mask, SIGSEGV);
    sigprocmask(SIG_BLOCK, &mask, NULL);
    offer(WILD);
    sigprocmask(SIG_UNBLOCK, &mask, &mask);
    sigaction(SIGSEGV, NULL, &action);
    if (!sigismember(&mask, SIGSEGV) || action.sa_handler != recover)
        return 1;
    offer(WILD);
    sigprocmask(SIG_BLOCK, NULL, &mask);
    /* The program's own faults still reach its handler. */
    return sigismember(&mask, SIGSEGV) || (!sigsetjmp(recovery, 1) && *(const volatile char *)WILD);
}

int main(int argc, char **argv)
{
    const char *mode = argc > 1 ? argv[1] : "";
    if (strcmp(mode, "null") == 0) {
        offer(NULL);
    } else if (strcmp(mode, "wild") == 0) {
        offer(WILD);
    } else if (strcmp(mode, "same-start") == 0) {
        offer("same\0one");
        offer("same\0two");
    } else if (strcmp(mode, "operand") == 0) {
        /* clang-format off */
#ifdef __x86_64__
        __asm__ volatile(STAP_PROBE_ASM(test, address, 8@(%%rax)) : : "a"(WILD));
#else
        __asm__ volatile(STAP_PROBE_ASM(test, address, 8@[%0]) : : "r"(WILD));
#endif
        /* clang-format on */
        offer("no longer bad");
    } else if (strcmp(mode, "blocked") == 0) {
        if (fault_while_blocked())
            return 1;
    } else if (strcmp(mode, "strict") == 0) {
        if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) != 0)
            return 1;
        offer("strict");
        offer(WILD);
        syscall(SYS_exit, write(STDOUT_FILENO, "survived\n", 9) != 9);
    } else {
        offer_all();
    }
    puts("survived");
    return 0;
}
