/* paced SECONDS HITS: a steady load that takes little CPU. Ten times a second it does a round of HITS
 * requests in the main thread, and another in a new thread. Every tenth time, a new program does a round too.
 * A request is a marker with a number that never came before, a function call and a system call. It prints
 * how many requests there were, and the sum of their numbers. */
#include <pthread.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/sdt.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "../optimiser.h"

static long hits;

long serve(long number);

NOINLINE long serve(long number)
{
    return number + (getppid() >= 0);
}

static void *do_round(void *round)
{
    for (long number = (long)round * hits; number < ((long)round + 1) * hits;) {
        char name[32];
        snprintf(name, sizeof name, "request %ld", number);
        STAP_PROBE2(test, request, number, name);
        number = serve(number);
    }
    return NULL;
}

static int do_round_in_child(char **argv, long round)
{
    char word[32];
    snprintf(word, sizeof word, "%ld", round);
    pid_t child;
    int status;
    return posix_spawn(&child, argv[0], NULL, NULL, (char *[]){argv[0], "0", argv[2], word, NULL}, environ) ||
           waitpid(child, &status, 0) != child || status;
}

int main(int argc, char **argv)
{
    if (argc < 3)
        return 2;
    hits = atol(argv[2]);
    if (argc > 3)
        return do_round((void *)atol(argv[3])) != NULL;
    long rounds = 0;
    time_t end = time(NULL) + atol(argv[1]);
    for (long turn = 0; time(NULL) < end; turn++) {
        pthread_t thread;
        if (pthread_create(&thread, NULL, do_round, (void *)rounds++))
            return 1;
        do_round((void *)rounds++);
        if (pthread_join(thread, NULL) || (turn % 10 == 0 && do_round_in_child(argv, rounds++)))
            return 1;
        usleep(100000);
    }
    printf("%ld %ld\n", rounds * hits, rounds * hits * (rounds * hits - 1) / 2);
    return 0;
}
