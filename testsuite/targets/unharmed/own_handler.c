/* own_handler WAY: sets a handler for SIGSEGV, through the C `library` or by `syscall`, and has a hit with a
 * bad address while that signal is blocked. It then needs its handler. */
#include <signal.h>
#include <sys/sdt.h>
#include <sys/syscall.h>
#include <unistd.h>

static void on_fault(int number)
{
    _exit(write(STDOUT_FILENO, "caught\n", 7) != 7 || number != SIGSEGV);
}

int main(int count, char **arguments)
{
    (void)count;
    const unsigned long action[4] = {(unsigned long)on_fault, 0x04000000 /* SA_RESTORER */,
                                     (unsigned long)on_fault, 0};
    if (*arguments[1] == 'l')
        signal(SIGSEGV, on_fault);
    else
        syscall(SYS_rt_sigaction, SIGSEGV, action, NULL, 8);
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &before);
    STAP_PROBE1(own_handler, hit, 0x7000dead0000);
    sigprocmask(SIG_SETMASK, &before, NULL);
    *(volatile char *)0x7000dead0000 = 0;
}
