/* Makes itself undumpable, and has hits with a good and a bad address in itself, a child, and that child's
 * thread and child. */
#include <pthread.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/sdt.h>
#include <sys/wait.h>
#include <unistd.h>

static void *fire(void *unused)
{
    for (int i = 0; i < 10; i++)
        STAP_PROBE3(undumpable, hit, getpid(), "good", 0x7000dead0000);
    return unused;
}

int main(void)
{
    prctl(PR_SET_DUMPABLE, 0);
    int generation = 0;
    while (generation < 2 && fork() == 0)
        generation++;
    pthread_t thread;
    fire(NULL);
    pthread_create(&thread, NULL, fire, NULL);
    pthread_join(thread, NULL);
    int status = 0;
    wait(&status);
    if (status || prctl(PR_GET_DUMPABLE) != 0)
        return 1;
    if (!generation)
        puts("survived");
}
