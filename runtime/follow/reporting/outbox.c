/* Messages for the controller. It may be stopped, or stuck on its output, so they are queued and nothing
 * waits for them to go.
 *
 * Process probes are the only messages that a target can cause without end, and process_probes.c limits
 * those. */
#include <poll.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/follow/state.h"

void supervisor_tell(struct supervisor *supervisor, enum message_kind kind, int64_t number, const char *text)
{
    vector_push(
        NULL, &supervisor->outbox,
        (struct letter){{.kind = kind, .number = number}, *text ? arena_printf(NULL, "%s", text) : NULL});
}

void supervisor_say(struct supervisor *supervisor, enum message_kind kind, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = arena_vprintf(NULL, format, arguments);
    va_end(arguments);
    if (text_list_has(&supervisor->said, text)) {
        free(text);
        return;
    }
    /* A run with a selection outlives whatever goes wrong with one process. */
    bool is_outlived = kind == MESSAGE_ERROR && run_selects(supervisor->options);
    supervisor_tell(supervisor, is_outlived ? MESSAGE_WARNING : kind, 0, text);
    enum {
        MOST_REMEMBERED = 1024 /* a build may run any number of programs, each with a note of its own */
    };
    text_list *said = &supervisor->said;
    if (said->count == MOST_REMEMBERED) {
        free((void *)said->items[0]);
        memmove((void *)said->items, (void *)(said->items + 1), --said->count * sizeof *said->items);
    }
    vector_push(NULL, said, text);
}

void outbox_add_after_begin(struct supervisor *supervisor, struct message_head head)
{
    letter_list *list = supervisor->has_begun ? &supervisor->outbox : &supervisor->early;
    vector_push(NULL, list, (struct letter){head, NULL});
}

void outbox_begin(struct supervisor *supervisor)
{
    vector_each(letter, &supervisor->early)
        vector_push(NULL, &supervisor->outbox, *letter);
    supervisor->early.count = 0;
    supervisor->has_begun = true;
}

void outbox_send(struct supervisor *supervisor)
{
    letter_list *outbox = &supervisor->outbox;
    size_t sent = 0;
    for (; sent < outbox->count; sent++) {
        struct letter *letter = &outbox->items[sent];
        /* The answers would fill the other direction, with nobody to read them. */
        bool is_stale = supervisor->is_finishing && letter->head.kind == MESSAGE_WAITING;
        if (!is_stale && !channel_offer(supervisor->channel, &letter->head, letter->text ? letter->text : ""))
            break;
        free(letter->text);
    }
    outbox->count -= sent;
    if (sent)
        memmove(outbox->items, outbox->items + sent, outbox->count * sizeof *outbox->items);
}

void outbox_flush(struct supervisor *supervisor)
{
    struct pollfd channel = {.fd = supervisor->channel, .events = POLLIN | POLLOUT};
    for (outbox_send(supervisor); supervisor->outbox.count; outbox_send(supervisor)) {
        struct message ignored;
        if (poll(&channel, 1, -1) > 0 && channel.revents & POLLIN && !channel_receive(channel.fd, &ignored))
            channel.events = POLLOUT;
    }
}
