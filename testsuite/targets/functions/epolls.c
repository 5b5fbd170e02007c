/* Nests four epoll descriptors, which the kernel checks for loops with a function that calls itself. */
#include <sys/epoll.h>

int main(void)
{
    int inner = epoll_create1(0);
    for (int i = 0; i < 3; i++) {
        int outer = epoll_create1(0);
        if (epoll_ctl(outer, EPOLL_CTL_ADD, inner, &(struct epoll_event){.events = EPOLLIN}) != 0)
            return 1;
        inner = outer;
    }
    return 0;
}
