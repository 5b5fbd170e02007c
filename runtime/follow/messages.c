#include "runtime/follow/messages.h"

#include <errno.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

void channel_send(int channel, enum message_kind kind, int64_t number, const char *text)
{
    struct message message = {.head = {.kind = kind, .number = number}};
    snprintf(message.text, sizeof message.text, "%s", text);
    TEMP_FAILURE_RETRY(
        send(channel, &message, offsetof(struct message, text) + strlen(message.text) + 1, MSG_NOSIGNAL));
}

bool channel_offer(int channel, const struct message_head *head)
{
    return send(channel, head, sizeof *head, MSG_NOSIGNAL | MSG_DONTWAIT) > 0 || errno != EAGAIN;
}

bool channel_receive(int channel, struct message *message)
{
    message->text[0] = '\0';
    return TEMP_FAILURE_RETRY(recv(channel, message, sizeof *message, 0)) >=
           (ssize_t)offsetof(struct message, text);
}
