/* The BPF target: a program for each way of attaching each handler, and then the passes of bpf.h. */
#include <string.h>

#include "abi/kernel.h"
#include "codegen/bpf/bpf.h"
#include "codegen/emitter.h"
#include "codegen/kernel/point_table.h"
#include "probes/typed/typed.h"

/* A function this short, with no calls, costs more as a step of its own than inlined. */
enum {
    SMALL_FUNCTION = 60
};
/* A jump spans at most 32,767 instructions, and one of LLVM's makes about one of those. */
enum {
    LONGEST_STEP = 24000
};

static LLVMValueRef add_program(struct module *module, const char *name, struct emitter *emitter)
{
    LLVMValueRef program = module_add_function(
        module, name, LLVMFunctionType(module->word, &module->pointer, 1, false), LLVMExternalLinkage);
    module_add_text_attribute(module, program, PROGRAM_ATTRIBUTE, "");
    emitter_start(emitter, module, program, LLVMGetParam(program, 0));
    return program;
}

/* A program may not contain a loop, so what it calls must stay a call. The core marks its own. */
static void call_as_step(struct emitter *emitter, LLVMValueRef function, LLVMValueRef *arguments,
                         size_t count)
{
    module_add_attribute(emitter->module, function, WHOLE_FUNCTION, "noinline");
    emit_call(emitter, function, arguments, count);
}

static uint64_t wanted_by(const struct module *module, const struct attachment *attachment)
{
    static const char *const NEED_ORIGIN[] = {"builtin_probe_address", "builtin_user_mode",
                                              "builtin_backtrace", "builtin_kernel_frame",
                                              "builtin_symbol_here"};
    uint64_t wanted = attachment->operands | (attachment->kind == PROBE_RETURN ? BPF_IS_RETURN : 0);
    for (size_t i = 0; i < COUNT_OF(NEED_ORIGIN); i++)
        wanted |= LLVMGetNamedFunction(module->ir, NEED_ORIGIN[i]) ? BPF_WANTS_ORIGIN : 0;
    return wanted;
}

static void emit_program(struct module *module, size_t number, const char *way)
{
    struct arena *arena = module->build->arena;
    const struct bundle_probe *probe = &module->build->bundle->probes.items[number];
    struct emitter state;
    struct emitter *emitter = &state;
    LLVMValueRef program = add_program(module, arena_printf(arena, "%s.%s", probe->handler, way), emitter);
    LLVMBasicBlockRef release = emit_new_block(emitter, "release");
    LLVMBasicBlockRef end = emit_new_block(emitter, "end");
    emitter->context = CALL(emitter, arena_printf(arena, "bpf_enter_%s", way), LLVMGetParam(program, 0),
                            emit_number(emitter, (int64_t)wanted_by(module, &probe->attachment)));
    emit_require(emitter, LLVMBuildPtrToInt(emitter->builder, emitter->context, module->word, ""), end);
    if (handler_has_row(module->build->program->handlers.items[number]))
        CALL(emitter, "bpf_note_probe", emitter->context, LLVMGetParam(program, 0),
             emit_number(emitter, strcmp(way, "kprobe") == 0));
    LLVMValueRef arguments[] = {emitter->context, NULL};
    if (probe_kind_is_in_program(probe->attachment.kind))
        call_as_step(emitter, module_core_function(module, "bpf_fetch_marker"), arguments, 1);
    call_as_step(emitter, LLVMGetNamedFunction(module->ir, probe->handler), arguments, 1);
    emit_require(emitter, CALL(emitter, "bpf_is_unfinished", emitter->context), release);
    arguments[1] = emit_probe_number(emitter, number);
    call_as_step(emitter, module_core_function(module, "bpf_abandon"), arguments, 2);
    emit_enter(emitter, release);
    CALL(emitter, "kernel_release", emitter->context);
    emit_enter(emitter, end);
    /* With 0, the kernel would keep the record from perf's other users. */
    LLVMBuildRet(emitter->builder, emit_number(emitter, probe->attachment.kind == PROBE_TRACE_RECORD));
}

/* One that is all in this function of the core */
static void emit_plain_program(struct module *module, const char *name, const char *function)
{
    struct emitter emitter;
    LLVMValueRef program = add_program(module, name, &emitter);
    LLVMBuildRet(emitter.builder, CALL(&emitter, function, LLVMGetParam(program, 0)));
}

static void emit_programs(struct module *module)
{
    struct bundle *bundle = module->build->bundle;
    if (LLVMGetNamedFunction(module->ir, "builtin_backtrace") ||
        LLVMGetNamedFunction(module->ir, "builtin_kernel_frame"))
        bundle->needs |= NEEDS_KERNEL_STACKS;
    for (size_t i = 0; i < bundle->probes.count; i++) {
        const char *const *ways = probe_traits(bundle->probes.items[i].attachment.kind)->bpf_ways;
        for (size_t j = 0;
             j < MAX_BPF_WAYS && ways[j] && module->build->first_user[i] == i && module_has_probe(module, i);
             j++)
            emit_program(module, i, ways[j]);
    }
    emit_plain_program(module, BPF_READER, "bpf_read_for_controller");
    if (bundle_has_probe(bundle, PROBE_RETURN))
        emit_plain_program(module, BPF_KEEPER, "bpf_keep_arguments");
}

static void emit_argument_offsets(struct module *module)
{
    const struct btf *btf = module->build->options->kernel->btf;
    if (!btf || !LLVMGetNamedFunction(module->ir, "builtin_arguments"))
        return;
    const uint64_t offsets[] = {(uint64_t)typed_offset(btf, "task_struct", "mm"),
                                (uint64_t)typed_offset(btf, "mm_struct", "arg_start"),
                                (uint64_t)typed_offset(btf, "mm_struct", "arg_end")};
    module_export_words(module, "argument_offsets", offsets, COUNT_OF(offsets));
}

static void inline_small_functions(struct module *module)
{
    each_function(function, module->ir) {
        size_t size = 0;
        each_block(block, function)
            each_instruction(instruction, block)
                size += bpf_callee(instruction) ? SMALL_FUNCTION : 1;
        if (size && size < SMALL_FUNCTION && LLVMGetLinkage(function) == LLVMInternalLinkage &&
            !module_has_attribute(function, "noinline"))
            module_add_attribute(module, function, WHOLE_FUNCTION, "alwaysinline");
    }
}

static bool refuse_length(const struct module *module)
{
    diagnose_error(module->build->program->diagnostics, module->longest->span, TAG_UNSUPPORTED,
                   "this is too long for the bpf runtime")
        ->hint = "move parts of it into functions, or use --runtime=kmod";
    return false;
}

static bool lower(struct module *module, LLVMTargetMachineRef machine, struct problem *problem)
{
    struct bundle_image *image = &module->build->bundle->kernel.image;
    struct steps steps = {.module = module};
    if (module->longest_size > LONGEST_STEP)
        return refuse_length(module);
    emit_programs(module);
    emit_argument_offsets(module);
    if (!machine_link_core(module, true, problem))
        return false;
    inline_small_functions(module);
    if (!machine_optimise(module, machine, problem) || !steps_make(&steps, machine, problem))
        return false;
    image->scratch_size = module->scratch_size;
    image->stack_size = driver_build(&steps);
    if (!memory_place_constants(module, problem) ||
        !machine_run_passes(module, machine,
                            "always-inline,globaldce,function(mem2reg,early-cse,simplifycfg,adce)", problem))
        return false;
    memory_confine(module);
    struct bundle_bytes object;
    if (!machine_run_passes(module, machine, "function(early-cse,adce)", problem))
        return false;
    each_function(function, module->ir)
        if (module_function_size(function) > LONGEST_STEP)
            return refuse_length(module);
    return machine_emit(module, machine, &object, problem) &&
           (!object.size || image_from_object(module->build->arena, object, image, problem));
}

static bool finish(struct module *module, struct problem *problem)
{
    LLVMInitializeBPFTargetInfo();
    LLVMInitializeBPFTarget();
    LLVMInitializeBPFTargetMC();
    LLVMInitializeBPFAsmPrinter();
    LLVMInitializeBPFAsmParser();
    /* Version 2 has no 32-bit registers, whose bounds the verifier of Linux 6.1 loses when they are spilled.
     */
    module->always_allocates_registers = true;
    struct machine_options options = {"v2", "", LLVMRelocDefault, LLVMCodeModelDefault};
    LLVMTargetMachineRef machine = machine_create(module, &options, problem);
    if (!machine)
        return false;
    bool ok = lower(module, machine, problem);
    LLVMDisposeTargetMachine(machine);
    return ok;
}

const struct target bpf_target = {"the bpf runtime", "bpf", HANDLERS_EVENTS, 10000, 32, finish};
