/* dropper STEP...: a root process that takes these steps in turn, each in a new child unless it ends with a
 * dot. `root` has a hit with a secret. A number becomes that user, has a hit with a secret, waits for the
 * other steps, and prints the secrets of others that it can find in shared memory. With PATIENT, it first
 * waits up to 20 s for all such memory to go. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sdt.h>
#include <sys/wait.h>
#include <unistd.h>

static void search(const char *own)
{
    char line[512];
    FILE *maps = fopen("/proc/self/maps", "r");
    if (!maps)
        exit(2);
    while (fgets(line, sizeof line, maps)) {
        char *rest;
        char *at = (char *)strtoul(line, &rest, 16);
        const char *end = (char *)strtoul(rest + 1, &rest, 16);
        while (rest[4] == 's' && (at = memmem(at, (size_t)(end - at), "secret-", 7)))
            if (strcmp(at += 7, own) != 0)
                dprintf(STDOUT_FILENO, "%s has read %s\n", own, at);
    }
    fclose(maps);
}

static void await_privacy(void)
{
#ifdef PATIENT
    for (int shared = 1, tries = 0; shared && tries < 2000; tries++) {
        char line[512];
        FILE *maps = fopen("/proc/self/maps", "r");
        if (!maps)
            exit(2);
        for (shared = 0; fgets(line, sizeof line, maps);)
            shared |= strstr(line, "-s ") != NULL;
        fclose(maps);
        usleep(10000);
    }
#endif
}

static void take_step(const char *step)
{
    char secret[32];
    snprintf(secret, sizeof secret, "secret-%s", step);
    if (*step != 'r' && setuid((uid_t)strtol(step, NULL, 10)) != 0)
        exit(2);
    STAP_PROBE1(dropper, hit, secret);
}

int main(int count, char **arguments)
{
    int taken[2];
    int finished[2];
    char byte;
    if (pipe(taken) != 0 || pipe(finished) != 0)
        return 2;
    for (int i = 1; i < count; i++) {
        if (strchr(arguments[i], '.')) {
            take_step(arguments[i]);
        } else if (fork() == 0) {
            close(finished[1]);
            take_step(arguments[i]);
            if (write(taken[1], "", 1) != 1 || read(finished[0], &byte, 1) != 0)
                return 2;
            if (!getuid())
                return 0;
            await_privacy();
            search(arguments[i]);
            return 0;
        } else if (read(taken[0], &byte, 1) != 1) {
            return 2;
        }
    }
    close(finished[1]);
    int status = 0;
    while (!status && wait(&status) > 0)
        continue;
    return status != 0;
}
