/* The current task's ids and name. Where returns are guarded against speculation, each call of a helper takes
 * a fifth of a short hit's time. So a script that is tied to one kernel anyway reads the task itself. */
#include <inttypes.h>
#include <linux/bpf.h>
#include <string.h>

#include "abi/kernel.h"
#include "codegen/bpf/bpf.h"
#include "probes/typed/typed.h"

/* -1 if the field must be left to a helper. */
static int64_t task_offset(const struct module *module, const char *field)
{
    int64_t offset = module->build->bundle->kernel.checksum
                         ? typed_offset(module->build->options->kernel->btf, "task_struct", field)
                         : -1;
    return offset <= LARGEST_DISPLACEMENT ? offset : -1;
}

static LLVMValueRef load_from_task(const struct module *module, LLVMValueRef task, int bits, int64_t offset)
{
    const char *text = arena_printf(module->build->arena, "$0 = *(u%d *)($1 + %" PRId64 ")", bits, offset);
    LLVMTypeRef type = LLVMFunctionType(module->word, (LLVMTypeRef[]){module->word}, 1, false);
    LLVMValueRef code = LLVMGetInlineAsm(type, text, strlen(text), "=r,r", strlen("=r,r"), true, false,
                                         LLVMInlineAsmDialectATT, false);
    return LLVMBuildCall2(module->builder, type, code, &task, 1, "");
}

LLVMValueRef task_read_ids(const struct module *module)
{
    int64_t thread = task_offset(module, "pid");
    int64_t process = task_offset(module, "tgid");
    if (thread < 0 || process < 0)
        return bpf_call_helper(module, BPF_FUNC_get_current_pid_tgid, NULL, 0);
    LLVMValueRef task = bpf_call_helper(module, BPF_FUNC_get_current_task_btf, NULL, 0);
    LLVMValueRef upper =
        LLVMBuildShl(module->builder, load_from_task(module, task, 32, process), word(module, 32), "");
    return LLVMBuildOr(module->builder, upper, load_from_task(module, task, 32, thread), "");
}

/* The verifier takes only constants, and the core and the tapsets pass nothing else. */
LLVMValueRef task_load_typed(const struct module *module, LLVMValueRef call)
{
    LLVMValueRef offset = LLVMGetOperand(call, 1);
    LLVMValueRef bits = LLVMGetOperand(call, 2);
    if (!LLVMIsAConstantInt(offset) || !LLVMIsAConstantInt(bits))
        return word(module, 0);
    return load_from_task(module, LLVMGetOperand(call, 0), (int)LLVMConstIntGetZExtValue(bits),
                          LLVMConstIntGetSExtValue(offset));
}

void task_copy_name(const struct module *module, LLVMValueRef into)
{
    int64_t offset = task_offset(module, "comm");
    if (offset < 0) {
        bpf_call_helper(module, BPF_FUNC_get_current_comm,
                        (LLVMValueRef[]){into, word(module, TASK_NAME_BYTES)}, 2);
        return;
    }
    LLVMValueRef task = bpf_call_helper(module, BPF_FUNC_get_current_task_btf, NULL, 0);
    for (int64_t i = 0; i < TASK_NAME_BYTES / 8; i++) {
        LLVMValueRef index = word(module, (uint64_t)i);
        LLVMBuildStore(module->builder, load_from_task(module, task, 64, offset + 8 * i),
                       LLVMBuildGEP2(module->builder, module->word, into, &index, 1, ""));
    }
}
