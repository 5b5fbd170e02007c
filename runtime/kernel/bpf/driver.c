/* The BPF runtime. Everything that it makes is held by a descriptor, so the kernel undoes it however tscript
 * ends. */
#include "runtime/kernel/driver.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "abi/kernel.h"
#include "runtime/kernel/bpf/links.h"
#include "runtime/kernel/bpf/program.h"
#include "runtime/kernel/obstacles.h"
#include "support/map.h"
#include "support/report.h"
#include "support/system/file.h"

/* Bits of a probe event's `config`, from /sys/bus/event_source/devices/uprobe/format. */
enum {
    CONFIG_RETURN = 1,
    CONFIG_SEMAPHORE_SHIFT = 32,
    LOG_TAIL = 3000,
};

struct bpf_run {
    struct session *session;
    int map, counters;
    struct map programs_by_symbol; /* to their descriptors */
    VECTOR(int) programs;
    struct links links;
    offset_t read_buffer;
};

static void *load(struct session *session, void *address, struct problem *problem)
{
    const struct bundle *bundle = session->bundle;
    uint64_t size = bundle->region_size + REGION_SLACK;
    struct bpf_run *run = arena_new(&session->arena, struct bpf_run);
    struct bpf_map_create_opts *options = arena_new(&session->arena, struct bpf_map_create_opts);
    options->sz = sizeof *options;
    options->map_flags = BPF_F_MMAPABLE;
    libbpf_set_print(NULL);
    run->session = session;
    links_init(&run->links);
    run->map = bpf_map_create(BPF_MAP_TYPE_ARRAY, "tscript", sizeof(uint32_t), (uint32_t)size, 1, options);
    if (run->map < 0 ||
        mmap(address, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, run->map, 0) == MAP_FAILED) {
        problem_describe(problem, "the kernel cannot give the script %lu MiB: %s; lower --memory", size >> 20,
                         strerror(errno));
        file_close(&run->map);
        return NULL;
    }
    run->counters =
        bundle_has_probe(bundle, PROBE_PERF)
            ? bpf_map_create(BPF_MAP_TYPE_PERF_EVENT_ARRAY, "tscript_count", sizeof(uint32_t), sizeof(int),
                             (uint32_t)libbpf_num_possible_cpus() * MAX_COUNTERS, NULL)
            : -1;
    memcpy((char *)address + bundle->kernel.constants_offset, bundle->kernel.constants.bytes,
           bundle->kernel.constants.size);
    return run;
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

/* A program for fentry belongs to one function. Any other is loaded once, and attached many times. */
static int program_for(struct bpf_run *run, const struct program_request *request, struct problem *problem)
{
    struct session *session = run->session;
    const int *known = request->function_id ? NULL : map_get(&run->programs_by_symbol, request->symbol);
    if (known)
        return *known;
    struct buffer log = {0};
    bool explains = session->options->verbose && !request->function_id;
    int program = program_load(&session->bundle->kernel.image, run->map, request, explains ? &log : NULL);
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
        map_put(&session->arena, &run->programs_by_symbol,
                arena_text(&session->arena, request->symbol, strlen(request->symbol)),
                arena_copy(&session->arena, &program, sizeof program));
    }
    buffer_free(&log);
    return program;
}

static int handler_for(struct bpf_run *run, const struct bundle_probe *probe, const char *way,
                       struct program_request request, struct problem *problem)
{
    char *symbol = arena_printf(NULL, "%s.%s", probe->handler, way);
    request.symbol = symbol;
    request.counters = run->counters;
    int program = program_for(run, &request, problem);
    free(symbol);
    return program;
}

static bool keep_link(struct bpf_run *run, int link, struct problem *problem)
{
    if (link < 0)
        return problem_set(problem, "%s",
                           errno == ENOENT   ? "this kernel does not have it"
                           : errno == EACCES ? "permission denied; see kernel.perf_event_paranoid"
                                             : strerror(errno));
    links_add(&run->links, (struct link){link, NO_PROCESS});
    return true;
}

static bool link_event(struct bpf_run *run, int program, struct perf_event_attr *attributes, pid_t pid,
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
        return keep_link(run, link, problem);
    links_add(&run->links, (struct link){link, pid});
    return true;
}

static bool attach_marker(struct bpf_run *run, const struct bundle_probe *probe, const struct hook *hook,
                          struct problem *problem)
{
    if (event_source("uprobe") < 0)
        return problem_set(problem, "this kernel has no uprobes; --runtime=user needs none");
    int program =
        handler_for(run, probe, "uprobe",
                    (struct program_request){.type = BPF_PROG_TYPE_KPROBE, .may_sleep = true}, problem);
    struct perf_event_attr attributes = {.type = (uint32_t)event_source("uprobe"),
                                         .config = hook->semaphore_offset << CONFIG_SEMAPHORE_SHIFT,
                                         .uprobe_path = (uint64_t)hook->path,
                                         .probe_offset = hook->offset};
    if (program < 0)
        return false;
    return link_event(run, program, &attributes, hook->pid, hook->pid < 0 ? 0 : -1, hook->site, problem) ||
           (errno == EACCES &&
            problem_set(problem, "this kernel keeps uprobes for root; --runtime=user needs no privilege"));
}

static bool attach_tracepoint(struct bpf_run *run, const struct bundle_probe *probe, struct problem *problem)
{
    int program = handler_for(run, probe, "tracepoint",
                              (struct program_request){.type = BPF_PROG_TYPE_RAW_TRACEPOINT}, problem);
    return program >= 0 && keep_link(run, bpf_raw_tracepoint_open(probe->attachment.name, program), problem);
}

static int open_module_btf(const char *module)
{
    for (uint32_t id = 0; bpf_btf_get_next_id(id, &id) == 0;) {
        char name[64] = {0};
        struct bpf_btf_info info = {.name = (uint64_t)name, .name_len = sizeof name};
        uint32_t size = sizeof info;
        int btf = bpf_btf_get_fd_by_id(id);
        if (btf >= 0 && bpf_obj_get_info_by_fd(btf, &info, &size) == 0 && info.kernel_btf &&
            strcmp(name, module) == 0)
            return btf;
        file_close(&btf);
    }
    return -1;
}

static bool attach_fentry(struct bpf_run *run, const struct bundle_probe *probe, struct problem *problem)
{
    const struct attachment *function = &probe->attachment;
    int module = *function->file ? open_module_btf(function->file) : 0;
    struct program_request request = {.type = BPF_PROG_TYPE_TRACING,
                                      .attach_type =
                                          function->kind == PROBE_RETURN ? BPF_TRACE_FEXIT : BPF_TRACE_FENTRY,
                                      .function_id = (uint32_t)function->number,
                                      .module_btf = module};
    /* Only a kprobe has the registers. */
    bool suits = function->number && module >= 0 && !(function->operands & REGISTER_BITS);
    int program = suits ? handler_for(run, probe, "fentry", request, problem) : -1;
    if (module > 0)
        close(module);
    return program >= 0 && keep_link(run, bpf_raw_tracepoint_open(NULL, program), problem);
}

static bool attach_function(struct bpf_run *run, const struct bundle_probe *probe, const struct hook *hook,
                            struct problem *problem)
{
    const struct attachment *function = &probe->attachment;
    bool is_return = function->kind == PROBE_RETURN;
    bool is_cheap = !hook->symbol && attach_fentry(run, probe, problem);
    if (run->session->options->verbose)
        report_note("%s: using %s", probe->point, is_cheap ? "fentry" : "a kprobe");
    if (is_cheap)
        return true;
    if (event_source("kprobe") < 0)
        return problem_set(problem, "this kernel has no kprobes%s; use a tracepoint",
                           function->number ? ", and refuses fentry" : "");
    if (is_return && function->operands & ((1U << FUNCTION_ARGUMENTS) - 1))
        return problem_set(
            problem,
            "reading parameters at a return needs fentry, which the kernel refuses here; try --runtime=kmod");
    int program =
        handler_for(run, probe, "kprobe", (struct program_request){.type = BPF_PROG_TYPE_KPROBE}, problem);
    struct perf_event_attr attributes = {.type = (uint32_t)event_source("kprobe"),
                                         .config = is_return ? CONFIG_RETURN : 0,
                                         .kprobe_func =
                                             (uint64_t)hook_symbol(&run->session->arena, hook, *function),
                                         .probe_offset = function_detail(function).offset};
    return program >= 0 && link_event(run, program, &attributes, -1, 0, 0, problem);
}

static bool open_counter(struct bpf_run *run, struct perf_event_attr *attributes, int cpu, uint64_t counter)
{
    attributes->size = sizeof *attributes;
    int event = (int)syscall(SYS_perf_event_open, attributes, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);
    uint32_t index = (uint32_t)cpu * MAX_COUNTERS + (uint32_t)counter;
    struct problem ignored;
    return keep_link(run, event, &ignored) &&
           bpf_map_update_elem(run->counters, &index, &event, BPF_ANY) == 0;
}

static int sample_program(struct bpf_run *run, const struct hook *hook, struct problem *problem)
{
    return handler_for(run, &run->session->bundle->probes.items[hook->probe], "sample",
                       (struct program_request){.type = BPF_PROG_TYPE_PERF_EVENT}, problem);
}

static bool open_perf(void *state, const struct hook *hook, const struct perf_request *request)
{
    struct bpf_run *run = state;
    const struct perf_detail *event = &request->event;
    struct problem ignored;
    struct perf_event_attr attributes = {.type = (uint32_t)event->type,
                                         .config = event->config,
                                         .sample_period = event->period,
                                         .freq = event->is_frequency != 0,
                                         .inherit = request->pid >= 0,
                                         .bp_type = (uint32_t)event->breakpoint_type,
                                         .bp_addr = event->breakpoint_address,
                                         .bp_len = event->breakpoint_length};
    int program = sample_program(run, hook, &ignored);
    if (request->pid >= 0)
        return link_event(run, program, &attributes, request->pid, -1, 0, &ignored);
    bool any = false;
    for (int cpu = 0; cpu < libbpf_num_possible_cpus(); cpu++) {
        bool ok = event->counter ? open_counter(run, &attributes, cpu, event->counter - 1)
                                 : link_event(run, program, &attributes, -1, cpu, 0, &ignored);
        /* ENODEV is a CPU that is offline. */
        if (!ok && errno != ENODEV)
            return false;
        any |= ok;
    }
    return any;
}

static bool attach(void *state, const struct hook *hook, struct problem *problem)
{
    struct bpf_run *run = state;
    const struct bundle_probe *probe = &run->session->bundle->probes.items[hook->probe];
    switch (probe->attachment.kind) {
    case PROBE_MARKER:
        return attach_marker(run, probe, hook, problem);
    case PROBE_TRACEPOINT:
        return attach_tracepoint(run, probe, problem);
    case PROBE_SAMPLE:
    case PROBE_PERF:
        return sample_program(run, hook, problem) >= 0 &&
               perf_attach(run->session, open_perf, run, hook, problem);
    default:
        return attach_function(run, probe, hook, problem);
    }
}

static void forget_process(void *state, pid_t pid)
{
    links_close_process(&((struct bpf_run *)state)->links, pid);
}

static uint64_t detach_all(void *state)
{
    struct bpf_run *run = state;
    uint64_t missed = 0;
    vector_each(program, &run->programs) {
        struct bpf_prog_info info = {0};
        uint32_t size = sizeof info;
        missed += bpf_obj_get_info_by_fd(*program, &info, &size) == 0 ? info.recursion_misses : 0;
    }
    links_close_all(&run->links);
    return missed;
}

static bool read_memory(void *state, void *into, uint64_t address, uint64_t size)
{
    struct bpf_run *run = state;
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

static void unload(void *state)
{
    struct bpf_run *run = state;
    links_close_all(&run->links);
    vector_each(program, &run->programs)
        file_close(program);
    file_close(&run->map);
    file_close(&run->counters);
}

const struct driver bpf_driver = {load,       context_size, attach, forget_process,
                                  detach_all, read_memory,  unload};
