#include "runtime/follow/succession/offer.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "runtime/follow/reporting/messages.h"
#include "support/system/file.h"

/* An offer is one byte that carries these descriptors. */
struct enclosures {
    int bundle, memory, channel;
};

struct envelope {
    char byte;
    struct iovec content;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(struct enclosures))];
    struct msghdr message;
};

static void envelope_init(struct envelope *envelope)
{
    *envelope = (struct envelope){.content = {&envelope->byte, 1},
                                  .message = {.msg_iov = &envelope->content,
                                              .msg_iovlen = 1,
                                              .msg_control = envelope->control,
                                              .msg_controllen = sizeof envelope->control}};
}

bool offer_send(int socket, const struct bundle *bundle, const struct shared_memory *memory, int channel)
{
    struct enclosures enclosures = {memfd_create("bundle", MFD_CLOEXEC), memory->descriptor, channel};
    struct envelope envelope;
    envelope_init(&envelope);
    struct cmsghdr *head = CMSG_FIRSTHDR(&envelope.message);
    *head = (struct cmsghdr){
        .cmsg_len = CMSG_LEN(sizeof enclosures), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(head), &enclosures, sizeof enclosures);
    struct buffer file = {0};
    bundle_encode(bundle, &file);
    bool ok = enclosures.bundle >= 0 && file_write_descriptor(enclosures.bundle, file.bytes, file.length) &&
              lseek(enclosures.bundle, 0, SEEK_SET) == 0 &&
              TEMP_FAILURE_RETRY(sendmsg(socket, &envelope.message, MSG_NOSIGNAL)) == 1;
    buffer_free(&file);
    file_close(&enclosures.bundle);
    return ok;
}

struct offer *offer_receive(int socket)
{
    struct envelope envelope;
    struct enclosures enclosures;
    envelope_init(&envelope);
    const struct cmsghdr *head = recvmsg(socket, &envelope.message, MSG_CMSG_CLOEXEC | MSG_DONTWAIT) == 1
                                     ? CMSG_FIRSTHDR(&envelope.message)
                                     : NULL;
    if (!head || head->cmsg_len != CMSG_LEN(sizeof enclosures))
        return NULL;
    memcpy(&enclosures, CMSG_DATA(head), sizeof enclosures);
    struct offer *offer = arena_new(NULL, struct offer);
    *offer = (struct offer){.memory.descriptor = enclosures.memory, .channel = enclosures.channel};
    struct buffer file = {0};
    struct problem problem = {""};
    bool ok = file_read_descriptor(enclosures.bundle, SIZE_MAX, &file);
    size_t size = file.length;
    file_close(&enclosures.bundle);
    if (ok &&
        bundle_decode(&offer->arena, buffer_finish(&file, &offer->arena), size, &offer->bundle, &problem) &&
        shared_memory_adopt(&offer->memory, enclosures.memory, offer->bundle.region_size, NULL))
        return offer;
    offer_refuse(offer, *problem.text ? problem.text : strerror(errno));
    buffer_free(&file);
    return NULL;
}

void offer_refuse(struct offer *offer, const char *reason)
{
    channel_send(offer->channel, MESSAGE_ERROR, 0,
                 arena_printf(&offer->arena, "cannot change the probes of a running program: %s", reason));
    if (offer->memory.alive)
        shared_memory_unmap(&offer->memory);
    file_close(&offer->memory.descriptor);
    file_close(&offer->channel);
    arena_free(&offer->arena);
    free(offer);
}
