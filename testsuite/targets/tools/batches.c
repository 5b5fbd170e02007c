/* batches: moves 3 + 40 + 500 bytes through a pair of sockets, with one call each way. */
#include <stddef.h>
#include <sys/socket.h>

int main(void)
{
    static char bytes[500];
    struct iovec pieces[] = {{bytes, 3}, {bytes, 40}, {bytes, 500}};
    struct mmsghdr messages[3];
    int ends[2];
    for (int i = 0; i < 3; i++)
        messages[i] = (struct mmsghdr){.msg_hdr = {.msg_iov = &pieces[i], .msg_iovlen = 1}};
    return socketpair(AF_UNIX, SOCK_DGRAM, 0, ends) != 0 || sendmmsg(ends[0], messages, 3, 0) != 3 ||
           recvmmsg(ends[1], messages, 3, 0, NULL) != 3;
}
