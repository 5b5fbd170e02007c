#include "runtime/kernel/bpf/multi.h"

#include <sys/syscall.h>
#include <unistd.h>

#include "runtime/kernel/bpf/driver.h"
#include "runtime/kernel/bpf/links.h"
#include "runtime/kernel/obstacles.h"

/* These two are newer than the headers that tscript may be built with. */
enum {
    ATTACH_UPROBE_MULTI = 48
};

struct multi_attributes {
    uint32_t program, target, attach_type, flags;
    uint64_t path, offsets, semaphore_offsets, cookies;
    uint32_t count, uprobe_flags, pid, unused;
};

bool multi_is_usable(void)
{
    return kernel_is_at_least("6.12");
}

bool multi_attach(struct bpf_run *run, const hook_list *hooks, const char *path, pid_t pid)
{
    struct program_request request = {.type = BPF_PROG_TYPE_KPROBE,
                                      .may_sleep = true,
                                      .attach_type = (enum bpf_attach_type)ATTACH_UPROBE_MULTI};
    int program = bpf_run_handler(run, hooks->items[0].probe, "uprobe", request, &(struct problem){0});
    if (program < 0)
        return false;
    struct arena arena = {0};
    uint64_t *offsets = arena_array(&arena, uint64_t, hooks->count);
    uint64_t *cookies = arena_array(&arena, uint64_t, hooks->count);
    for (size_t i = 0; i < hooks->count; i++) {
        offsets[i] = hooks->items[i].offset;
        cookies[i] = hooks->items[i].site;
    }
    struct multi_attributes attributes = {.program = (uint32_t)program,
                                          .attach_type = ATTACH_UPROBE_MULTI,
                                          .path = (uint64_t)path,
                                          .offsets = (uint64_t)offsets,
                                          .cookies = (uint64_t)cookies,
                                          .count = (uint32_t)hooks->count,
                                          .pid = pid < 0 ? 0 : (uint32_t)pid};
    int link = (int)syscall(SYS_bpf, BPF_LINK_CREATE, &attributes, sizeof attributes);
    if (link >= 0)
        links_add(bpf_run_links(run), (struct link){link, pid < 0 ? NO_PROCESS : pid});
    arena_free(&arena);
    return link >= 0;
}
