#include "runtime/kernel/bpf/program.h"

#include <bpf/btf.h>
#include <errno.h>
#include <string.h>

#include "abi/kernel.h"

enum {
    LOG_BYTES = 16 << 20
};

struct assembly {
    struct arena arena;
    const struct bundle_image *image;
    VECTOR(struct bpf_insn) code;
    VECTOR(size_t) functions; /* numbers of symbols, in the order of the code */
    uint32_t *starts;         /* per symbol: its first instruction, plus one */
    bool names_probe;
};

static void include(struct assembly *assembly, size_t number)
{
    const struct bundle_image *image = assembly->image;
    if (assembly->starts[number])
        return;
    assembly->starts[number] = (uint32_t)assembly->code.count + 1;
    vector_push(&assembly->arena, &assembly->functions, number);
    uint64_t end =
        number + 1 < image->symbols.count ? image->symbols.items[number + 1].offset : image->code.size;
    for (uint64_t at = image->symbols.items[number].offset; at + sizeof(struct bpf_insn) <= end;
         at += sizeof(struct bpf_insn)) {
        struct bpf_insn instruction;
        memcpy(&instruction, image->code.bytes + at, sizeof instruction);
        vector_push(&assembly->arena, &assembly->code, instruction);
    }
}

/* A script could have the same number in it, but would not then call the helper that reads a counter. */
static bool is_counters(const struct assembly *assembly, size_t at)
{
    const struct bpf_insn *code = assembly->code.items;
    if (at + 1 >= assembly->code.count ||
        ((uint32_t)code[at].imm | (uint64_t)code[at + 1].imm << 32) != BPF_COUNTERS)
        return false;
    while (at + 1 < assembly->code.count && code[at].code != (BPF_JMP | BPF_CALL))
        at++;
    return code[at].imm == BPF_FUNC_perf_event_read;
}

/* The verifier refuses code that nothing reaches, so a program has only the functions that it refers to. */
static void link_functions(struct assembly *assembly, int region_map, const struct program_request *request)
{
    for (size_t i = 0; i < assembly->code.count; i++) {
        struct bpf_insn instruction = assembly->code.items[i];
        bool is_call = instruction.code == (BPF_JMP | BPF_CALL);
        bool is_address = instruction.code == (BPF_LD | BPF_IMM | BPF_DW);
        if (((is_call && instruction.src_reg == BPF_PSEUDO_CALL) ||
             (is_address && instruction.src_reg == BPF_PSEUDO_FUNC)) &&
            (size_t)instruction.imm < assembly->image->symbols.count) {
            include(assembly, (size_t)instruction.imm);
            instruction.imm = (int32_t)(assembly->starts[instruction.imm] - 1 - (i + 1));
        } else if (is_address && instruction.src_reg == BPF_PSEUDO_MAP_VALUE &&
                   instruction.imm == BPF_PROGRAMS_REGION && i + 1 < assembly->code.count) {
            instruction.imm = request->programs_memory;
            assembly->code.items[i + 1].imm = MAPPING_ALIGNMENT;
        } else if (is_address && instruction.src_reg == BPF_PSEUDO_MAP_VALUE) {
            instruction.imm = region_map;
        } else if (is_address && is_counters(assembly, i)) {
            instruction.src_reg = BPF_PSEUDO_MAP_FD;
            instruction.imm = request->counters;
            assembly->code.items[i + 1].imm = 0;
        } else if (is_call && instruction.imm == BPF_OWN_PROBE) {
            instruction = (struct bpf_insn){
                .code = BPF_ALU64 | BPF_MOV | BPF_K, .dst_reg = BPF_REG_0, .imm = (int32_t)request->probe};
            assembly->names_probe = true;
        } else if (is_call && instruction.imm == BPF_FUNC_copy_from_user && !request->may_sleep) {
            instruction.imm = BPF_FUNC_probe_read_user;
        } else if (is_call && instruction.imm == BPF_FUNC_copy_from_user_task && !request->may_sleep) {
            instruction.imm = BPF_FUNC_get_smp_processor_id;
        }
        assembly->code.items[i] = instruction;
    }
}

/* BTF is what tells the verifier that a function is global, and so to be checked once and by itself. */
static struct btf *describe_functions(const struct assembly *assembly, struct bpf_func_info *infos)
{
    struct btf *btf = btf__new_empty();
    if (!btf)
        return NULL;
    int word = btf__add_int(btf, "long", sizeof(int64_t), BTF_INT_SIGNED);
    int pointer = btf__add_ptr(btf, 0);
    int program = btf__add_func_proto(btf, word);
    btf__add_func_param(btf, "context", pointer);
    int step = btf__add_func_proto(btf, word);
    btf__add_func_param(btf, "frame", word);
    int callback = btf__add_func_proto(btf, word);
    btf__add_func_param(btf, "turn", word);
    btf__add_func_param(btf, "frame", pointer);
    const int types[] = {btf__add_func(btf, "tscript", BTF_FUNC_GLOBAL, program),
                         btf__add_func(btf, "tscript_step", BTF_FUNC_GLOBAL, step),
                         btf__add_func(btf, "tscript_turn", BTF_FUNC_STATIC, callback)};
    for (size_t i = 0; i < assembly->functions.count; i++) {
        size_t number = assembly->functions.items[i];
        bool is_callback = strncmp(assembly->image->symbols.items[number].name, BPF_CALLBACK_PREFIX,
                                   strlen(BPF_CALLBACK_PREFIX)) == 0;
        infos[i] =
            (struct bpf_func_info){assembly->starts[number] - 1, (uint32_t)types[i ? 1 + is_callback : 0]};
    }
    return btf;
}

struct loaded_program program_load(const struct bundle_image *image, int region_map,
                                   const struct program_request *request, struct buffer *log)
{
    const struct bundle_symbol *entry = image_symbol(image, request->symbol);
    errno = ENOEXEC;
    if (!entry)
        return (struct loaded_program){.descriptor = -1};
    struct assembly assembly = {.image = image};
    assembly.starts = arena_array(&assembly.arena, uint32_t, image->symbols.count);
    include(&assembly, (size_t)(entry - image->symbols.items));
    link_functions(&assembly, region_map, request);

    struct bpf_func_info *infos =
        arena_array(&assembly.arena, struct bpf_func_info, assembly.functions.count);
    struct btf *btf = describe_functions(&assembly, infos);
    int program = -1;
    if (btf && btf__load_into_kernel(btf) == 0) {
        /* libbpf wants even the padding zeroed. */
        struct bpf_prog_load_opts *options = arena_new(&assembly.arena, struct bpf_prog_load_opts);
        options->sz = sizeof *options;
        options->expected_attach_type = request->attach_type;
        options->prog_flags = request->may_sleep ? BPF_F_SLEEPABLE : 0;
        options->attach_btf_id = request->function_id;
        options->attach_btf_obj_fd = (uint32_t)request->module_btf;
        options->prog_btf_fd = (uint32_t)btf__fd(btf);
        options->func_info = infos;
        options->func_info_cnt = (uint32_t)assembly.functions.count;
        options->func_info_rec_size = sizeof *infos;
        options->log_size = log ? LOG_BYTES : 0;
        options->log_buf = log ? arena_alloc(&assembly.arena, LOG_BYTES) : NULL;
        program = bpf_prog_load(request->type, "tscript", "Dual MIT/GPL", assembly.code.items,
                                assembly.code.count, options);
        if (log)
            buffer_add_text(log, options->log_buf);
    }
    int cause = errno;
    btf__free(btf);
    arena_free(&assembly.arena);
    errno = cause;
    return (struct loaded_program){program < 0 ? -1 : program, request->function_id || assembly.names_probe};
}
