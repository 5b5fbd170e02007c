/* stopper SIGNAL: stops a busy child again and again, and has a hit of its own while that is stopped. Prints
 * the number of hits that it has had. */
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/sdt.h>
#include <sys/wait.h>
#include <unistd.h>

struct shared {
    atomic_long hits;
    atomic_int is_over;
};

static void *spin(void *argument)
{
    struct shared *shared = argument;
    while (!shared->is_over) {
        long hit = shared->hits++;
        STAP_PROBE1(stopper, hit, hit);
    }
    return NULL;
}

int main(int count, char **arguments)
{
    (void)count;
    struct shared *shared =
        mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pid_t child = fork();
    if (child == 0) {
        pthread_t thread;
        setpgid(0, 0);
        pthread_create(&thread, NULL, spin, shared);
        spin(shared);
        return pthread_join(thread, NULL);
    }
    int status = 0;
    for (int i = 0; i < 20; i++) {
        for (long before = shared->hits; shared->hits < before + 100;)
            usleep(1000);
        kill(child, (int)strtol(arguments[1], NULL, 10));
        if (waitpid(child, &status, WUNTRACED) != child || !WIFSTOPPED(status))
            return 1;
        long hit = shared->hits++;
        STAP_PROBE1(stopper, hit, hit);
        kill(child, SIGCONT);
    }
    shared->is_over = 1;
    waitpid(child, &status, 0);
    printf("%ld\n", (long)shared->hits);
    return status;
}
