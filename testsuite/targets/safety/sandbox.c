/* sandbox RULES COMMAND...: runs the command under a seccomp filter. RULES is a list of system calls'
 * numbers, with commas, each followed by a colon and the errno that it gets. The errno 0 kills the caller
 * instead. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    static struct sock_filter steps[BPF_MAXINSNS] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr))};
    unsigned short count = 1;
    if (argc < 3)
        return 2;
    for (char *rule; (rule = strsep(&argv[1], ","));) {
        unsigned call;
        unsigned error;
        if (sscanf(rule, "%u:%u", &call, &error) != 2 || count > BPF_MAXINSNS - 3)
            return 2;
        steps[count++] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1);
        steps[count++] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, error ? SECCOMP_RET_ERRNO | error
                                                                             : SECCOMP_RET_KILL_PROCESS);
    }
    steps[count++] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){count, steps}) == 0)
        execvp(argv[2], argv + 2);
    perror("sandbox");
    return 2;
}
