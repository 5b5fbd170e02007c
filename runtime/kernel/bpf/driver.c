/* The BPF runtime. Everything that it makes is held by a descriptor, so the kernel undoes it however tscript
 * ends. */
#include "runtime/kernel/bpf/driver.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "abi/kernel.h"
#include "runtime/kernel/bpf/kprobes.h"
#include "runtime/kernel/bpf/links.h"
#include "support/map.h"
#include "support/report.h"
#include "support/system/file.h"

enum {
    LOG_TAIL = 3000,
};

struct bpf_run {
    struct session *session;
    int map, counters;
    struct map programs_by_symbol; /* to their descriptors */
    VECTOR(int) programs;
    struct links links;
    struct kprobes kprobes;
    offset_t read_buffer;
};

static int create_memory(struct session *session, uint64_t size)
{
    struct bpf_map_create_opts *options = arena_new(&session->arena, struct bpf_map_create_opts);
    options->sz = sizeof *options;
    options->map_flags = BPF_F_MMAPABLE;
    return bpf_map_create(BPF_MAP_TYPE_ARRAY, "tscript", sizeof(uint32_t), (uint32_t)size, 1, options);
}

bool bpf_run_share_programs_region(struct bpf_run *run, void *address, struct problem *problem)
{
    struct session *session = run->session;
    uint64_t size = session->bundle->region_size;
    int map = create_memory(session, shared_memory_size(size));
    bool ok = map >= 0 && shared_memory_adopt(&session->programs, map, size, address);
    session->programs.is_kernels = true;
    return ok || problem_set(problem, "the kernel cannot give the script another %lu MiB: %s; lower --memory",
                             size >> 20, strerror(errno));
}

static bool load(struct kernel_run *kernel, void *address, struct problem *problem)
{
    struct session *session = kernel->session;
    const struct bundle *bundle = session->bundle;
    uint64_t size = bundle->region_size + REGION_SLACK;
    struct bpf_run *run = kernel->bpf = arena_new(&session->arena, struct bpf_run);
    libbpf_set_print(NULL);
    run->session = session;
    links_init(&run->links);
    run->map = create_memory(session, size);
    if (run->map < 0 ||
        mmap(address, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, run->map, 0) == MAP_FAILED) {
        problem_describe(problem, "the kernel cannot give the script %lu MiB: %s; lower --memory", size >> 20,
                         strerror(errno));
        file_close(&run->map);
        return false;
    }
    run->counters =
        bundle_has_probe(bundle, PROBE_PERF)
            ? bpf_map_create(BPF_MAP_TYPE_PERF_EVENT_ARRAY, "tscript_count", sizeof(uint32_t), sizeof(int),
                             (uint32_t)libbpf_num_possible_cpus() * MAX_COUNTERS, NULL)
            : -1;
    memcpy((char *)address + bundle->kernel.constants_offset, bundle->kernel.constants.bytes,
           bundle->kernel.constants.size);
    return true;
}

static uint64_t context_size(const struct bundle *bundle)
{
    return CONTEXT_BYTES + bundle->kernel.image.scratch_size + bundle->kernel.image.stack_size;
}

static bool writes_user_memory(const struct bundle_image *image)
{
    const struct bpf_insn call = {.code = BPF_JMP | BPF_CALL, .imm = BPF_FUNC_probe_write_user};
    for (uint64_t at = 0; at + sizeof call <= image->code.size; at += sizeof call)
        if (memcmp(image->code.bytes + at, &call, sizeof call) == 0)
            return true;
    return false;
}

/* Most programs are loaded once, and attached many times. */
static int program_for(struct bpf_run *run, const struct program_request *request, struct problem *problem)
{
    struct session *session = run->session;
    char key[256];
    snprintf(key, sizeof key, "%s %d", request->symbol, (int)request->attach_type);
    const int *known = map_get(&run->programs_by_symbol, key);
    if (known)
        return *known;
    struct buffer log = {0};
    bool explains = session->options->verbose && !request->function_id;
    struct loaded_program loaded =
        program_load(&session->bundle->kernel.image, run->map, request, explains ? &log : NULL);
    int program = loaded.descriptor;
    if (program < 0) {
        problem_describe(problem, "the kernel refuses its handler (%s); %s, or try --runtime=kmod",
                         strerror(errno),
                         errno == E2BIG || !writes_user_memory(&session->bundle->kernel.image)
                             ? "make the handler smaller"
                             : "it may forbid BPF to write to a process, so use --runtime=user");
        if (log.length)
            report_note("the verifier said:\n%s",
                        log.bytes + (log.length > LOG_TAIL ? log.length - LOG_TAIL : 0));
    } else {
        vector_push(&session->arena, &run->programs, program);
        if (!loaded.is_for_one_probe)
            map_put(&session->arena, &run->programs_by_symbol, arena_text(&session->arena, key, strlen(key)),
                    arena_copy(&session->arena, &program, sizeof program));
    }
    buffer_free(&log);
    return program;
}

int bpf_run_handler(struct bpf_run *run, size_t probe, const char *way, struct program_request request,
                    struct problem *problem)
{
    char *symbol = arena_printf(NULL, "%s.%s", run->session->bundle->probes.items[probe].handler, way);
    request.symbol = symbol;
    request.counters = run->counters;
    request.programs_memory = run->session->programs.descriptor;
    request.probe = probe;
    int program = program_for(run, &request, problem);
    free(symbol);
    return program;
}

int bpf_run_keeper(struct bpf_run *run, struct problem *problem)
{
    return program_for(run, &(struct program_request){.symbol = BPF_KEEPER, .type = BPF_PROG_TYPE_KPROBE},
                       problem);
}

bool bpf_run_keep(struct bpf_run *run, int link, struct problem *problem)
{
    if (link < 0)
        return problem_set(problem, "%s",
                           errno == ENOENT   ? "this kernel does not have it"
                           : errno == EACCES ? "permission denied; see kernel.perf_event_paranoid"
                                             : strerror(errno));
    links_add(&run->links, (struct link){.descriptor = link, .process = NO_PROCESS});
    return true;
}

bool bpf_run_link_event(struct bpf_run *run, int program, struct perf_event_attr *attributes, pid_t pid,
                        int cpu, uint64_t cookie, struct problem *problem)
{
    attributes->size = sizeof *attributes;
    int event = (int)syscall(SYS_perf_event_open, attributes, pid, cpu, -1, PERF_FLAG_FD_CLOEXEC);
    struct bpf_link_create_opts options;
    memset(&options, 0, sizeof options);
    options.sz = sizeof options;
    options.perf_event.bpf_cookie = cookie;
    int link = event < 0 ? -1 : bpf_link_create(program, event, BPF_PERF_EVENT, &options);
    file_close(&event);
    if (link < 0 || attributes->inherit)
        return bpf_run_keep(run, link, problem);
    links_add(&run->links,
              (struct link){.descriptor = link,
                            .process = attributes->type == PERF_TYPE_TRACEPOINT ? NO_PROCESS : pid});
    return true;
}

bool bpf_run_add_counter(struct bpf_run *run, struct perf_event_attr *attributes, int cpu, uint64_t counter)
{
    attributes->size = sizeof *attributes;
    int event = (int)syscall(SYS_perf_event_open, attributes, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);
    uint32_t index = (uint32_t)cpu * MAX_COUNTERS + (uint32_t)counter;
    struct problem ignored;
    return bpf_run_keep(run, event, &ignored) &&
           bpf_map_update_elem(run->counters, &index, &event, BPF_ANY) == 0;
}

static void forget_process(struct kernel_run *kernel, pid_t pid)
{
    links_close_process(&kernel->bpf->links, pid);
}

struct links *bpf_run_links(struct bpf_run *run)
{
    return &run->links;
}

struct kprobes *bpf_run_kprobes(struct bpf_run *run)
{
    return &run->kprobes;
}

static uint64_t detach_all(struct kernel_run *kernel)
{
    struct bpf_run *run = kernel->bpf;
    uint64_t missed = kprobes_count_misses(kernel);
    vector_each(program, &run->programs) {
        struct bpf_prog_info info = {0};
        uint32_t size = sizeof info;
        missed += bpf_obj_get_info_by_fd(*program, &info, &size) == 0 ? info.recursion_misses : 0;
    }
    links_close_all(&run->links);
    kprobes_remove(&run->kprobes);
    return missed;
}

static bool read_memory(struct kernel_run *kernel, void *into, uint64_t address, uint64_t size)
{
    struct bpf_run *run = kernel->bpf;
    struct problem ignored;
    if (!run->read_buffer)
        run->read_buffer = region_allocate(&run->session->region, LOCK_BYTES);
    int reader = program_for(
        run, &(struct program_request){.symbol = BPF_READER, .type = BPF_PROG_TYPE_RAW_TRACEPOINT}, &ignored);
    uint64_t arguments[] = {run->read_buffer, address, size};
    struct bpf_test_run_opts options;
    memset(&options, 0, sizeof options);
    options.sz = sizeof options;
    options.ctx_in = arguments;
    options.ctx_size_in = sizeof arguments;
    if (reader < 0 || !run->read_buffer || size > LOCK_BYTES ||
        bpf_prog_test_run_opts(reader, &options) != 0 || options.retval)
        return false;
    memcpy(into, region_place(&run->session->region, run->read_buffer),
           !size && address == READ_OWN_TASK ? sizeof address : size);
    return true;
}

static void unload(struct kernel_run *kernel)
{
    struct bpf_run *run = kernel->bpf;
    links_close_all(&run->links);
    kprobes_remove(&run->kprobes);
    vector_each(program, &run->programs)
        file_close(program);
    file_close(&run->map);
    file_close(&run->counters);
}

const struct driver bpf_driver = {load, context_size, forget_process, detach_all, read_memory, unload};
