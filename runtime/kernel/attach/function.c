/* The entries and returns of the kernel's functions, and statements in them. BPF uses fentry where it can, as
 * that costs less, and otherwise a kprobe. A module uses kprobes. */
#include <bpf/btf.h>
#include <string.h>
#include <unistd.h>

#include "runtime/kernel/attach/attach.h"
#include "runtime/kernel/bpf/driver.h"
#include "runtime/kernel/bpf/kprobes.h"
#include "runtime/kernel/obstacles.h"
#include "support/report.h"
#include "support/system/file.h"

static const struct bundle_probe *probe_at(const struct kernel_run *run, size_t number)
{
    return &run->session->bundle->probes.items[number];
}

/* With another build's DWARF, a probe would sit on some other statement and read other variables. */
static bool check_build(struct arena *arena, const struct function_payload *function, struct problem *problem)
{
    if (!function->build_id.size)
        return true;
    const char *module = function->module;
    const char *path = *module ? arena_printf(arena, "/sys/module/%s/notes/.note.gnu.build-id", module)
                               : "/sys/kernel/notes";
    struct buffer notes = {0};
    bool is_there = file_read(path, SIZE_MAX, &notes);
    bool is_same = is_there && notes.length &&
                   memmem(notes.bytes, notes.length, function->build_id.bytes, function->build_id.size);
    buffer_free(&notes);
    if (!is_there && *module)
        return problem_set(problem, "module '%s' is not loaded", module);
    return is_same ||
           problem_set(problem, "the DWARF is for another build of %s", *module ? module : "the kernel");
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

/* A point of `kprobe` is compiled without the kernel's types. But fentry drops no hit that interrupts another
 * program, so it is tried for that too. */
static uint32_t find_function(struct kernel_run *run, const struct function_payload *function)
{
    if (function->btf_id || function->is_placed)
        return (uint32_t)function->btf_id;
    run->types = run->types ? run->types : btf__load_vmlinux_btf();
    struct btf *types =
        *function->module && run->types ? btf__load_module_btf(function->module, run->types) : run->types;
    int32_t id = types ? btf__find_by_name_kind(types, function->name, BTF_KIND_FUNC) : 0;
    if (types != run->types)
        btf__free(types);
    return id > 0 ? (uint32_t)id : 0;
}

static bool attach_fentry(struct kernel_run *run, size_t number)
{
    const struct attachment *attachment = &probe_at(run, number)->attachment;
    const struct function_payload *function = &attachment->function;
    struct problem ignored;
    int module = *function->module ? open_module_btf(function->module) : 0;
    struct program_request request = {.type = BPF_PROG_TYPE_TRACING,
                                      .attach_type = attachment->kind == PROBE_RETURN ? BPF_TRACE_FEXIT
                                                                                      : BPF_TRACE_FENTRY,
                                      .function_id = find_function(run, function),
                                      .module_btf = module};
    /* Only a kprobe has the registers. */
    bool suits = request.function_id && module >= 0 && !(attachment->operands & REGISTER_BITS);
    int program = suits ? bpf_run_handler(run->bpf, number, "fentry", request, &ignored) : -1;
    if (module > 0)
        close(module);
    return program >= 0 && bpf_run_keep(run->bpf, bpf_raw_tracepoint_open(NULL, program), &ignored);
}

static bool attach_bpf_kprobe(struct kernel_run *run, size_t number, const char *symbol,
                              struct problem *problem)
{
    const struct attachment *attachment = &probe_at(run, number)->attachment;
    if (event_source("kprobe") < 0)
        return problem_set(problem, "this kernel has no kprobes%s; use a tracepoint",
                           attachment->function.btf_id ? ", and refuses fentry" : "");
    int program = bpf_run_handler(run->bpf, number, "kprobe",
                                  (struct program_request){.type = BPF_PROG_TYPE_KPROBE}, problem);
    return program >= 0 && kprobes_attach(run, program, number, symbol, problem);
}

/* `name` is the function's, or a copy's. */
static bool attach_kprobe(struct kernel_run *run, size_t number, const char *name, struct problem *problem)
{
    const struct attachment *attachment = &probe_at(run, number)->attachment;
    const struct function_payload *function = &attachment->function;
    const char *symbol =
        *function->module ? arena_printf(&run->session->arena, "%s:%s", function->module, name) : name;
    if (run->bpf)
        return attach_bpf_kprobe(run, number, symbol, problem);
    struct tscript_attach request = {.way = attachment->kind == PROBE_RETURN ? TSCRIPT_KRETPROBE
                                                                             : TSCRIPT_KPROBE,
                                     .handler = number,
                                     .most_calls = function->most_calls,
                                     .offset = function->offset};
    return attach_by_module(run, request, symbol, problem);
}

/* The compiler may have left only copies of a function, under names such as NAME.isra.0. It keeps the
 * arguments that it still passes in their order, but does not say which those are. So a copy is used only for
 * a probe that takes them by position, or not at all. */
static bool attach_to_copies(struct kernel_run *run, size_t number, struct problem *problem)
{
    const struct bundle_probe *probe = probe_at(run, number);
    const struct function_payload *function = &probe->attachment.function;
    if (probe->from_wildcard || function->is_placed || (function->btf_id && probe->attachment.operands))
        return false;
    text_list copies = symbols_copies(&run->session->arena, function->name);
    vector_each(copy, &copies)
        if (!attach_kprobe(run, number, *copy, problem))
            return false;
    return copies.count;
}

bool function_attach(struct kernel_run *run, size_t probe, struct problem *problem)
{
    const struct function_payload *function = &probe_at(run, probe)->attachment.function;
    if (!check_build(&run->session->arena, function, problem))
        return false;
    bool is_fentry = run->bpf && attach_fentry(run, probe);
    if (run->bpf && run->session->options->verbose)
        report_note("%s: using %s", probe_at(run, probe)->point, is_fentry ? "fentry" : "a kprobe");
    return is_fentry || attach_kprobe(run, probe, function->name, problem) ||
           attach_to_copies(run, probe, problem);
}
