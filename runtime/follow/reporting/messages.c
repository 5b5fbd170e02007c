#include "runtime/follow/reporting/messages.h"

#include <errno.h>
#include <poll.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

static ssize_t send_message(int channel, const struct message_head *head, const char *text, int flags)
{
    struct message message;
    message.head = *head;
    snprintf(message.text, sizeof message.text, "%s", text);
    return TEMP_FAILURE_RETRY(send(
        channel, &message, offsetof(struct message, text) + strlen(message.text) + 1, MSG_NOSIGNAL | flags));
}

void channel_send(int channel, enum message_kind kind, int64_t number, const char *text)
{
    send_message(channel, &(struct message_head){.kind = kind, .number = number}, text, 0);
}

bool channel_offer(int channel, const struct message_head *head, const char *text)
{
    return send_message(channel, head, text, MSG_DONTWAIT) > 0 || errno != EAGAIN;
}

bool channel_is_closed(int channel)
{
    return poll(&(struct pollfd){.fd = channel, .events = POLLRDHUP}, 1, 0) > 0;
}

bool channel_receive(int channel, struct message *message)
{
    message->text[0] = '\0';
    ssize_t size;
    /* If the other end has closed with messages unread, that is reported once, before what it has sent. */
    while ((size = recv(channel, message, sizeof *message, 0)) < 0 && (errno == EINTR || errno == ECONNRESET))
        continue;
    return size >= (ssize_t)offsetof(struct message, text);
}
