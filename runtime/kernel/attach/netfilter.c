/* Netfilter's hooks, which only a module has. */
#include <errno.h>
#include <string.h>
#include <sys/ioctl.h>

#include "runtime/kernel/attach/attach.h"

bool netfilter_attach(struct kernel_run *run, size_t probe, struct problem *problem)
{
    const struct netfilter_payload *payload = &run->session->bundle->probes.items[probe].attachment.netfilter;
    struct tscript_netfilter request = {probe, (int64_t)payload->family, (int64_t)payload->hook,
                                        (int64_t)payload->priority};
    return ioctl(run->device, TSCRIPT_ATTACH_NETFILTER, &request) == 0 ||
           problem_set(problem, "%s", strerror(errno));
}
