/* The two targets that run in user space: the controller, and the agent inside traced processes. */
#include <string.h>

#include "codegen/agent_calls.h"
#include "codegen/embedded/embedded.h"
#include "codegen/link.h"
#include "codegen/module.h"
#include "support/system/embedded.h"

enum {
    STACK_BYTES_FOR_C = 65536
};

static bool optimise(struct module *module, LLVMTargetMachineRef machine, struct problem *problem)
{
    if (!machine_link_core(module, false, problem) || !machine_optimise(module, machine, problem))
        return false;
    agent_spare_registers(module);
    return true;
}

static struct bundle_bytes embedded_object(const char *name)
{
    const struct embedded_file *file = embedded_find(name);
    return (struct bundle_bytes){file->bytes, file->size};
}

static bool finish_image(struct module *module, struct bundle_image *image, struct problem *problem)
{
    const struct arch *arch = module->build->arch;
    arch_start_llvm(arch);
    struct machine_options options = {arch->llvm.cpu, arch->llvm.features, LLVMRelocPIC, LLVMCodeModelSmall};
    LLVMTargetMachineRef machine = machine_create(module, &options, problem);
    if (!machine)
        return false;
    struct bundle_bytes objects[4];
    bool ok = (!module_is_optimised(module) || optimise(module, machine, problem)) &&
              machine_emit(module, machine, &objects[0], problem);
    LLVMDisposeTargetMachine(machine);
    if (!ok || !objects[0].size)
        return ok;

    struct arena *arena = module->build->arena;
    size_t count = 1;
    objects[count++] = embedded_object(arena_printf(arena, "core-%s-%s.o", module->target->core, arch->name));
    /* Its functions take the place of the core's own. */
    const struct arch *observed = module->build->options->kernel->arch;
    if (observed != arch)
        objects[count++] = embedded_object(arena_printf(arena, "names-%s.o", observed->name));
    image->scratch_size = module->scratch_size;
    image->stack_size = module->stack_size + (module->has_c ? STACK_BYTES_FOR_C : 0);
    if (module->has_c && !embedded_compile(module->build, &objects[count++], problem))
        return false;
    if (link_image(arena, arch, objects, count, image, problem))
        return true;
    if (module->has_c)
        problem_describe(problem,
                         "on the user runtime, C can have no static variables and call no library, so %s; as "
                         "root, use --runtime=kmod",
                         strchr(problem->text, ':') + 2);
    return false;
}

static bool finish_control(struct module *module, struct problem *problem)
{
    return finish_image(module, &module->build->bundle->control, problem);
}

static bool finish_user(struct module *module, struct problem *problem)
{
    agent_add_entries(module);
    return finish_image(module, &module->build->bundle->agent, problem);
}

const struct target control_target = {"the controller", "control", HANDLERS_CONTROL,
                                      100000000,        1000,      finish_control};
const struct target user_target = {"the user runtime", "user", HANDLERS_EVENTS, 100000, 32, finish_user};
/* On the kernel runtimes, the agent only reports which files the command maps. */
const struct target watcher_target = {"the agent", "user", HANDLERS_NONE, 1, 1, finish_user};
