/* privileged WAY PROGRAM...: starts the program in that way, waits, and passes the marker before and after.
 * privileged show WORD...: prints its privileges, and all that it has inherited. */
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/sdt.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static int show(char **arguments)
{
    static const char *const WANTED[] = {"Name:", "Uid:", "Gid:", "CapPrm:", "CapEff:", "SigBlk:", "SigIgn:"};
    char line[256];
    FILE *status = fopen("/proc/self/status", "r");
    if (!status)
        return 1;
    while (fgets(line, sizeof line, status))
        for (size_t i = 0; i < sizeof WANTED / sizeof *WANTED; i++)
            if (strncmp(line, WANTED[i], strlen(WANTED[i])) == 0)
                fputs(line, stdout);
    fclose(status);
    for (char **word = arguments; *word; word++)
        printf("argument '%s'\n", *word);
    for (char **word = environ; *word; word++)
        printf("variable '%s'\n", *word);
    for (int descriptor = 0; descriptor < 64; descriptor++)
        if (fcntl(descriptor, F_GETFD) >= 0)
            printf("descriptor %d\n", descriptor);
    return 7;
}

int main(int argc, char **argv)
{
    (void)argc;
    const char *way = argv[1];
    if (strcmp(way, "show") == 0)
        return show(argv);
    char *path = argv[2];
    char *arguments[] = {"another name", "show", "", "two words", NULL};
    char *variables[] = {"A=1", "no equals sign", "A=2", NULL};
    sigset_t blocked;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGUSR2);
    sigprocmask(SIG_BLOCK, &blocked, NULL);
    dup2(STDIN_FILENO, 40);
    STAP_PROBE(privileged, hit);
    pid_t child;
    if (strcmp(way, "spawn") == 0) {
        posix_spawn(&child, path, NULL, NULL, arguments, variables);
    } else if (strcmp(way, "vfork") == 0) {
        if (!(child = vfork())) /* NOLINT(bugprone-unsafe-functions): the call under test */
            _exit(execve(path, arguments, variables));
    } else if (!(child = fork())) {
        if (strcmp(way, "fexecve") == 0)
            fexecve(open(path, O_PATH | O_CLOEXEC), arguments, variables);
        else if (strcmp(way, "execveat") == 0)
            syscall(SYS_execveat, open("/", O_PATH | O_CLOEXEC), path + 1, arguments, variables, 0);
        else
            execve(path, arguments, variables);
        _exit(1);
    }
    int status;
    waitpid(child, &status, 0);
    STAP_PROBE(privileged, hit);
    printf("status %d\n", WEXITSTATUS(status));
}
