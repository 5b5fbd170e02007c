/* Calls tick() five times for each line of its input, and prints what the last has added. It has the library
 * of tick.c linked in, or with OPENS it opens its first argument in the way that its second names. */
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/sendfile.h>
#include <sys/wait.h>
#include <unistd.h>

typedef long tick_function(long);

#ifdef OPENS
static tick_function *find_tick(char **arguments)
{
    char path[64];
    const char *library = arguments[1];
    if (strstr(arguments[2], "undumpable"))
        prctl(PR_SET_DUMPABLE, 0);
    if (strstr(arguments[2], "child") && fork()) {
        wait(NULL);
        _exit(0);
    }
    if (strstr(arguments[2], "memory")) {
        int memory = memfd_create("libtick.so", 0);
        sendfile(memory, open(library, O_RDONLY), NULL, 1 << 24);
        snprintf(path, sizeof path, "/proc/self/fd/%d", memory);
        library = path;
    }
    return (tick_function *)dlsym(dlopen(library, RTLD_NOW), "tick");
}
#else
extern int verbosity, unused_here;
extern struct {
    int first, second;
} settings;
tick_function tick;
long report(void);

static tick_function *find_tick(char **arguments)
{
    (void)arguments;
    verbosity = 9;
    unused_here = 20;
    settings.second = 30;
    return report() == 39 ? tick : NULL;
}
#endif

int main(int count, char **arguments)
{
    (void)count;
    tick_function *function = find_tick(arguments);
    puts("ready");
    for (char line[16]; fflush(stdout) == 0 && fgets(line, sizeof line, stdin);) {
        long result = 0;
        for (int i = 0; i < 5; i++)
            result = function(0);
        printf("%ld\n", result);
    }
    puts("unharmed");
    return 0;
}
