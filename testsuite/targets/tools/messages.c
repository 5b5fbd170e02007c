/* messages COUNT [wait]: a program as it would be written for LTTng. It calls tracef() COUNT times. With
 * `wait`, it does so for each line of input, and answers each. */
#include <lttng/tracef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(int argc, char **argv)
{
    long count = argc > 1 ? atol(argv[1]) : 0;
    long evaluated = 0;
    char line[1000];
    if (argc <= 2) {
        tracef("I said: %s", "Hello World");
        for (long i = 0; i < count; i++)
            tracef("%ld and a half is %.1f", evaluated++, (double)i + 0.5);
        printf("%ld\n", evaluated);
        return 0;
    }
    setvbuf(stdout, NULL, _IONBF, 0);
    puts("ready");
    while (fgets(line, sizeof line, stdin)) {
        for (long i = 0; i < count; i++)
            tracef("%.*s", (int)strlen(line) - 1, line);
        puts("done");
    }
    return 0;
}
