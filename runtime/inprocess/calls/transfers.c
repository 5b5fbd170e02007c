/* The calls that return what they have done so far when a signal is pending, and how to ask for the rest.
 *
 * A short count may have another cause, such as the end of a file, and the stop merely fall at that moment.
 * So the rest is asked for only where that would then return at once and change nothing. */
#include <errno.h>
#include <fcntl.h>
#include <linux/aio_abi.h>
#include <linux/io_uring.h>
#include <linux/major.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/uio.h>

#include "runtime/inprocess/calls/calls.h"
#include "support/system/process.h"

enum {
    MOST_BYTES = 0x7ffff000, /* that the kernel moves in one call */
    MOST_PIECES = UIO_MAXIOV,
    VECTOR_FLAGS = 5, /* the argument of preadv2() and pwritev2() */
};

struct sequel call_repeated(const struct call *call)
{
    struct sequel sequel = {0};
    memcpy(sequel.first, call->arguments, sizeof sequel.first);
    memcpy(sequel.second, call->arguments, sizeof sequel.second);
    return sequel;
}

static uint64_t smaller(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

/* ---- How many bytes a call waits for, if it is given room for them ---- */

static uint64_t bytes_to_write(const struct call *call, unsigned argument)
{
    mode_t mode = open_file_status(call, argument).st_mode;
    return (S_ISFIFO(mode) || S_ISSOCK(mode) || S_ISCHR(mode)) && open_file_blocks(call, argument)
               ? MOST_BYTES
               : 0;
}

static uint64_t bytes_to_send(const struct call *call, uint64_t flags)
{
    return flags & (MSG_DONTWAIT | MSG_FASTOPEN | MSG_ZEROCOPY) ? 0 : bytes_to_write(call, 0);
}

static uint64_t bytes_to_receive(const struct call *call, uint64_t flags)
{
    int type;
    int low_water;
    if (flags & (MSG_DONTWAIT | MSG_OOB | MSG_ERRQUEUE) || !open_file_blocks(call, 0) ||
        !open_file_option(call, 0, SO_TYPE, &type, sizeof type) || type != SOCK_STREAM)
        return 0;
    if (flags & MSG_WAITALL)
        return MOST_BYTES;
    return open_file_option(call, 0, SO_RCVLOWAT, &low_water, sizeof low_water) ? (uint64_t)low_water : 0;
}

static uint64_t bytes_to_read(const struct call *call)
{
    enum {
        ENDLESS_MINORS = 1 << 5 | 1 << 7 | 1 << 8 | 1 << 9 /* zero, full, random and urandom */
    };
    struct stat status = open_file_status(call, 0);
    if (S_ISSOCK(status.st_mode))
        return bytes_to_receive(call, 0);
    if (!S_ISCHR(status.st_mode))
        return 0;
    if (major(status.st_rdev) == MEM_MAJOR)
        return minor(status.st_rdev) < 16 && ENDLESS_MINORS >> minor(status.st_rdev) & 1 ? MOST_BYTES : 0;
    /* With VTIME as well, a pause in the input ends the call. */
    struct terminal_wait wait = open_file_terminal_wait(call, 0);
    return !wait.tenths && open_file_blocks(call, 0) ? wait.bytes : 0;
}

/* A pipe takes only what fits. A file that has reached its limit answers another call with SIGXFSZ. */
static uint64_t bytes_to_splice(const struct call *call, unsigned output)
{
    mode_t mode = open_file_status(call, output).st_mode;
    if (S_ISREG(mode))
        return process_is_unlimited(call->thread->tid, LIMIT_OF_FILE_SIZE) ? MOST_BYTES : 0;
    return S_ISFIFO(mode) ? 0 : bytes_to_write(call, output);
}

/* ---- The rest, for each way to give a call its bytes ---- */

static bool rest_of_length(const struct call *call, unsigned length, uint64_t wanted, struct sequel *sequel)
{
    wanted = smaller(wanted, call->arguments[length]);
    sequel->first[length] = wanted - (uint64_t)call->result;
    return (uint64_t)call->result < wanted;
}

static bool rest_of_buffer(const struct call *call, unsigned buffer, uint64_t wanted, struct sequel *sequel)
{
    sequel->first[buffer] += (uint64_t)call->result;
    return rest_of_length(call, buffer + 1, wanted, sequel);
}

/* The program's array stays as it is. The first call finishes the piece that was cut, and the second takes
 * the later pieces from that array. */
struct vector_rest {
    struct iovec cut;
    uint64_t later, later_count;
};

static bool split_vector(const struct call *call, uint64_t address, uint64_t count, uint64_t done,
                         uint64_t wanted, struct vector_rest *rest)
{
    struct iovec pieces[MOST_PIECES];
    if (done >= wanted || count > MOST_PIECES || !call_read(call, address, pieces, count * sizeof *pieces))
        return false;
    uint64_t left = wanted - done;
    for (uint64_t i = 0; i < count; done -= pieces[i++].iov_len) {
        if (done >= pieces[i].iov_len)
            continue;
        uint64_t size = smaller(pieces[i].iov_len - done, left);
        *rest = (struct vector_rest){{(void *)((uint64_t)pieces[i].iov_base + done), size},
                                     address + (i + 1) * sizeof *pieces,
                                     size < left ? count - i - 1 : 0};
        return true;
    }
    return false;
}

static bool rest_of_vector(const struct call *call, uint64_t wanted, struct sequel *sequel)
{
    struct vector_rest rest;
    if (!split_vector(call, call->arguments[1], call->arguments[2], (uint64_t)call->result, wanted, &rest))
        return false;
    memcpy(sequel->data, &rest.cut, sizeof rest.cut);
    sequel->first[1] = call->data_address;
    sequel->first[2] = 1;
    sequel->expected = rest.later_count ? (int64_t)rest.cut.iov_len : 0;
    sequel->second[1] = rest.later;
    sequel->second[2] = rest.later_count;
    return true;
}

/* Ancillary data went with the first byte. */
static bool rest_of_message(const struct call *call, uint64_t wanted, struct sequel *sequel)
{
    struct messages {
        struct iovec cut;
        struct msghdr first, second;
    } data;
    _Static_assert(sizeof data <= sizeof sequel->data, "it must fit");
    struct msghdr message;
    struct vector_rest rest;
    if (!call_read(call, call->arguments[1], &message, sizeof message) ||
        !split_vector(call, (uint64_t)message.msg_iov, message.msg_iovlen, (uint64_t)call->result, wanted,
                      &rest))
        return false;
    /* The kernel has overwritten the size of the room for ancillary data, so descriptors could be lost. */
    if (call->number == SYS_recvmsg && (message.msg_control || message.msg_flags & MSG_CTRUNC))
        return false;
    data = (struct messages){rest.cut,
                             {.msg_iov = (struct iovec *)call->data_address, .msg_iovlen = 1},
                             {.msg_iov = (struct iovec *)rest.later, .msg_iovlen = rest.later_count}};
    memcpy(sequel->data, &data, sizeof data);
    sequel->first[1] = call->data_address + offsetof(struct messages, first);
    sequel->expected = rest.later_count ? (int64_t)rest.cut.iov_len : 0;
    sequel->second[1] = call->data_address + offsetof(struct messages, second);
    return true;
}

static bool rest_of_batch(const struct call *call, struct sequel *sequel)
{
    uint64_t count = (uint32_t)call->arguments[2];
    count = call->number == SYS_sendmmsg ? smaller(count, MOST_PIECES) : count;
    sequel->first[1] = sequel->second[1] =
        call->arguments[1] + (uint64_t)call->result * sizeof(struct mmsghdr);
    sequel->first[2] = sequel->second[2] = count - (uint64_t)call->result;
    return (uint64_t)call->result < count &&
           !(call->arguments[3] & (MSG_DONTWAIT | MSG_WAITFORONE | MSG_ERRQUEUE)) &&
           open_file_blocks(call, 0);
}

/* On a stream, the next message must not follow a part of the last. */
static bool rest_of_sent_batch(const struct call *call, struct sequel *sequel)
{
    struct mmsghdr last;
    struct vector_rest rest;
    return rest_of_batch(call, sequel) &&
           call_read(call, sequel->first[1] - sizeof last, &last, sizeof last) &&
           !split_vector(call, (uint64_t)last.msg_hdr.msg_iov, last.msg_hdr.msg_iovlen, last.msg_len,
                         MOST_BYTES, &rest);
}

/* The kernel keeps the interruption as the socket's error, which the first call takes away. */
static bool rest_of_received_batch(const struct call *call, struct sequel *sequel)
{
    struct timespec left = {1, 0};
    if (call->arguments[4] && !call_read(call, call->arguments[4], &left, sizeof left))
        return false;
    if ((!left.tv_sec && !left.tv_nsec) || !rest_of_batch(call, sequel))
        return false;
    sequel->expected = call_timeout(call).exists ? -EINTR : -RESTART_IF_ALLOWED;
    return true;
}

static bool rest_of_events(const struct call *call, struct sequel *sequel)
{
    sequel->first[1] -= (uint64_t)call->result;
    sequel->first[2] -= (uint64_t)call->result;
    sequel->first[3] += (uint64_t)call->result * sizeof(struct io_event);
    return (uint64_t)call->result < call->arguments[1];
}

/* The result counts submissions, and says nothing of the wait. To wait again costs nothing if that was over.
 */
static bool rest_of_uring_wait(const struct call *call, struct sequel *sequel)
{
    sequel->first[1] = 0;
    return call->result == (uint32_t)call->arguments[1] && (uint32_t)call->arguments[2] &&
           call->arguments[3] & IORING_ENTER_GETEVENTS;
}

/* To peek at the rest is to peek at it all again. */
static bool unless_peeking(const struct call *call, uint64_t flags, bool has_rest, struct sequel *sequel)
{
    if (flags & MSG_PEEK)
        *sequel = call_repeated(call);
    return has_rest;
}

/* A call that has sent something raises no SIGPIPE. */
static void send_quietly(struct sequel *sequel, unsigned flags)
{
    sequel->first[flags] |= MSG_NOSIGNAL;
    sequel->second[flags] |= MSG_NOSIGNAL;
}

bool call_rest(const struct call *call, struct sequel *sequel)
{
    const uint64_t *arguments = call->arguments;
    *sequel = call_repeated(call);
    sequel->done = call->result;
    if (call->number == SYS_io_uring_enter)
        return rest_of_uring_wait(call, sequel);
    if (call->result <= 0)
        return false;
    bool is_short = (uint64_t)call->result < arguments[2];
    switch (call->number) {
    case SYS_write:
        return is_short && rest_of_buffer(call, 1, bytes_to_write(call, 0), sequel);
    case SYS_read:
    case SYS_pread64:
        return is_short && rest_of_buffer(call, 1, bytes_to_read(call), sequel);
    case SYS_getrandom:
        return rest_of_buffer(call, 0, MOST_BYTES, sequel);
    case SYS_writev:
        return rest_of_vector(call, bytes_to_write(call, 0), sequel);
    case SYS_pwritev2:
        return (int64_t)arguments[3] == -1 && !(arguments[VECTOR_FLAGS] & RWF_NOWAIT) &&
               rest_of_vector(call, bytes_to_write(call, 0), sequel);
    case SYS_readv:
    case SYS_preadv:
        return rest_of_vector(call, bytes_to_read(call), sequel);
    case SYS_preadv2:
        return !(arguments[VECTOR_FLAGS] & RWF_NOWAIT) && rest_of_vector(call, bytes_to_read(call), sequel);
    case SYS_sendto:
        send_quietly(sequel, 3);
        return is_short && rest_of_buffer(call, 1, bytes_to_send(call, arguments[3]), sequel);
    case SYS_sendmsg:
        send_quietly(sequel, 2);
        return rest_of_message(call, bytes_to_send(call, arguments[2]), sequel);
    case SYS_recvfrom:
        return is_short &&
               unless_peeking(call, arguments[3],
                              rest_of_buffer(call, 1, bytes_to_receive(call, arguments[3]), sequel), sequel);
    case SYS_recvmsg:
        return unless_peeking(call, arguments[2],
                              rest_of_message(call, bytes_to_receive(call, arguments[2]), sequel), sequel);
    case SYS_sendmmsg:
        return rest_of_sent_batch(call, sequel);
    case SYS_recvmmsg:
        return rest_of_received_batch(call, sequel);
    case SYS_sendfile:
        return rest_of_length(call, 3, bytes_to_splice(call, 0), sequel);
    case SYS_copy_file_range:
        return rest_of_length(call, 4, bytes_to_splice(call, 2), sequel);
    case SYS_splice:
        /* It does not wait for more input once it has moved some. */
        sequel->first[5] |= SPLICE_F_NONBLOCK;
        return rest_of_length(call, 4, bytes_to_splice(call, 2), sequel);
    case SYS_io_getevents:
    case SYS_io_pgetevents:
        return rest_of_events(call, sequel);
    default:
        return false;
    }
}
