/* limited WAY KEYS: has a hit for each key, in itself and in a child. WAY is `lock`, `lock-raw`, or `free`.
 * It prints how many KiB it has mapped, before the hits. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sdt.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../raw_call.h"

int main(int count, char **arguments)
{
    (void)count;
    long result = 0;
    if (strcmp(arguments[1], "lock") == 0)
        result = mlockall(MCL_CURRENT | MCL_FUTURE);
    else if (strcmp(arguments[1], "lock-raw") == 0)
        result = raw_call(SYS_mlockall, MCL_CURRENT, 0, 0);
    if (result)
        return 1;
    char line[256];
    FILE *status = fopen("/proc/self/status", "r");
    if (!status)
        return 1;
    while (fgets(line, sizeof line, status))
        if (strncmp(line, "VmSize:", 7) == 0)
            dprintf(STDOUT_FILENO, "%ld\n", strtol(line + 7, NULL, 10));
    fclose(status);
    long keys = strtol(arguments[2], NULL, 10);
    pid_t child = fork();
    for (long i = 0; i < keys; i++)
        STAP_PROBE1(limited, hit, i);
    int outcome = 0;
    return child && (wait(&outcome) < 0 || outcome);
}
