#include "runtime/kernel/bpf/multi.h"

#include <errno.h>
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

int multi_program(struct bpf_run *run, size_t probe, struct problem *problem)
{
    struct program_request request = {.type = BPF_PROG_TYPE_KPROBE,
                                      .may_sleep = true,
                                      .attach_type = (enum bpf_attach_type)ATTACH_UPROBE_MULTI};
    return bpf_run_handler(run, probe, "uprobe", request, problem);
}

int multi_link(int program, const hook_list *hooks, const char *path, pid_t pid)
{
    struct arena arena = {0};
    uint64_t *offsets = arena_array(&arena, uint64_t, hooks->count);
    uint64_t *semaphores = arena_array(&arena, uint64_t, hooks->count);
    uint64_t *cookies = arena_array(&arena, uint64_t, hooks->count);
    for (size_t i = 0; i < hooks->count; i++) {
        offsets[i] = hooks->items[i].offset;
        semaphores[i] = hooks->items[i].semaphore_offset;
        cookies[i] = hooks->items[i].site;
    }
    struct multi_attributes attributes = {.program = (uint32_t)program,
                                          .attach_type = ATTACH_UPROBE_MULTI,
                                          .path = (uint64_t)path,
                                          .offsets = (uint64_t)offsets,
                                          .semaphore_offsets = (uint64_t)semaphores,
                                          .cookies = (uint64_t)cookies,
                                          .count = (uint32_t)hooks->count,
                                          .pid = pid < 0 ? 0 : (uint32_t)pid};
    int link = (int)syscall(SYS_bpf, BPF_LINK_CREATE, &attributes, sizeof attributes);
    link = link < 0 ? -errno : link;
    arena_free(&arena);
    return link;
}

bool multi_attach(struct bpf_run *run, const hook_list *hooks, const char *path, pid_t pid)
{
    int program = multi_program(run, hooks->items[0].probe, &(struct problem){0});
    int link = program < 0 ? -1 : multi_link(program, hooks, path, pid);
    if (link >= 0)
        links_add(bpf_run_links(run),
                  (struct link){.descriptor = link, .process = pid < 0 ? NO_PROCESS : pid});
    return link >= 0;
}
