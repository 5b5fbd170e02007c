/* confined strict|harmless|deadly: confines itself with seccomp, prints "ready", and then fires test:asked
 * for each byte of input, and answers it. The deadly filter kills for socketpair(), and the other for
 * process_vm_writev(). */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/sdt.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    const char *mode = argc > 1 ? argv[1] : "";
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K,
                 strcmp(mode, "deadly") == 0 ? SYS_socketpair : SYS_process_vm_writev, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    if (strcmp(mode, "strict") == 0
            ? prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT)
            : prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, steps}))
        return 1;
    char byte;
    for (ssize_t done = write(1, "ready\n", 6); done > 0 && read(0, &byte, 1) == 1;
         done = write(1, "fired\n", 6))
        STAP_PROBE(test, asked);
    syscall(SYS_exit, write(1, "unharmed\n", 9) != 9);
}
