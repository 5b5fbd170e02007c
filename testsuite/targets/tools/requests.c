/* Prints "ready", and answers each line of input with "done". The line "COUNT SIZE NAME" has each of two
 * threads fire test:request COUNT times, with the name, the size and the turn. The name is in hexadecimal. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/sdt.h>

static long count, size;
static char name[512];

static void *work(void *unused)
{
    for (long turn = 0; turn < count; turn++)
        STAP_PROBE3(test, request, name, size, turn);
    return unused;
}

int main(void)
{
    char line[2 * sizeof name];
    setlinebuf(stdout);
    puts("ready");
    while (fgets(line, sizeof line, stdin)) {
        char *next = line;
        count = strtol(next, &next, 10);
        size = strtol(next, &next, 10);
        size_t length = 0;
        for (next++; next[0] && next[1]; next += 2)
            name[length++] = (char)strtol((char[]){next[0], next[1], '\0'}, NULL, 16);
        name[length] = '\0';
        pthread_t other;
        pthread_create(&other, NULL, work, NULL);
        work(NULL);
        pthread_join(other, NULL);
        puts("done");
    }
    puts("unharmed");
    return 0;
}
