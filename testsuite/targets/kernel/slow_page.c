/* slow_page MILLISECONDS same|apart: a thread fires test:word with the address of a page that is slow to come
 * in. While its handler waits for that, another thread fires ten times with an ordinary address, on the same
 * CPU or apart. The page comes when those are done, or after MILLISECONDS. */
#include <linux/userfaultfd.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/sdt.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum {
    PAGE = 4096
};

static long ordinary;

static void *fire(void *address)
{
    for (int i = 0; i < (address == &ordinary ? 10 : 1); i++)
        STAP_PROBE1(test, word, address);
    return NULL;
}

static struct timespec after(long milliseconds)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    long nanoseconds = now.tv_nsec + milliseconds * 1000000;
    return (struct timespec){now.tv_sec + nanoseconds / 1000000000, nanoseconds % 1000000000};
}

int main(int argc, char **argv)
{
    cpu_set_t here;
    cpu_set_t elsewhere;
    CPU_ZERO(&here);
    CPU_SET(sched_getcpu(), &here);
    sched_getaffinity(0, sizeof elsewhere, &elsewhere);
    CPU_XOR(&elsewhere, &elsewhere, &here);
    void *page = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    struct uffdio_range range = {(unsigned long)page, PAGE};
    int faults = (int)syscall(SYS_userfaultfd, 0);
    if (argc != 3 || sched_setaffinity(0, sizeof here, &here) ||
        ioctl(faults, UFFDIO_API, &(struct uffdio_api){.api = UFFD_API}) ||
        ioctl(faults, UFFDIO_REGISTER,
              &(struct uffdio_register){.range = range, .mode = UFFDIO_REGISTER_MODE_MISSING}))
        return 2;

    pthread_t sleeper;
    pthread_t other;
    struct uffd_msg message;
    if (pthread_create(&sleeper, NULL, fire, page) || read(faults, &message, sizeof message) <= 0 ||
        (strcmp(argv[2], "apart") == 0 && sched_setaffinity(0, sizeof elsewhere, &elsewhere)) ||
        pthread_create(&other, NULL, fire, &ordinary))
        return 1;
    struct timespec deadline = after(atol(argv[1]));
    int is_running = pthread_timedjoin_np(other, NULL, &deadline);
    return ioctl(faults, UFFDIO_ZEROPAGE, &(struct uffdio_zeropage){.range = range}) ||
           pthread_join(sleeper, NULL) || (is_running && pthread_join(other, NULL));
}
