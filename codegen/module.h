/* One LLVM module under construction, and the targets that it can be for. Private to `codegen/`. */
#pragma once

#include <llvm-c/Core.h>
#include <llvm-c/TargetMachine.h>

#include "codegen/codegen.h"
#include "codegen/layout.h"

#define WHOLE_FUNCTION ((LLVMAttributeIndex)LLVMAttributeFunctionIndex)

#define each_function(function, ir) \
    for (LLVMValueRef function = LLVMGetFirstFunction(ir); function; function = LLVMGetNextFunction(function))
#define each_block(block, function)                                         \
    for (LLVMBasicBlockRef block = LLVMGetFirstBasicBlock(function); block; \
         block = LLVMGetNextBasicBlock(block))
/* The body may remove the instruction. */
#define each_instruction(instruction, block)                                    \
    for (LLVMValueRef instruction = LLVMGetFirstInstruction(block), following_; \
         instruction && (following_ = LLVMGetNextInstruction(instruction), true); instruction = following_)

/* What both modules of a script share. */
struct build {
    struct program *program;
    struct arena *arena;
    const struct codegen_options *options;
    const struct arch *arch;
    struct bundle *bundle;
    struct layout layout;
    struct map location_numbers;
    size_t *first_user;     /* per probe: the first with the same handler, which is the one that emits it */
    unsigned builtin_flags; /* of all handlers */
    struct call_table calls;
    struct loop_table loops;
    node_list pieces; /* of embedded C, by their numbers */
    bool reads_tasks;
    struct task_offsets task_offsets;
    struct placement_offsets placement_offsets;
};

struct module;

enum handler_set {
    HANDLERS_CONTROL,
    HANDLERS_EVENTS,
    HANDLERS_NONE,
};

struct target {
    const char *name; /* in messages */
    const char *core; /* the embedded files are exports-CORE-MACHINE.bc, and core-CORE-MACHINE.bc and .o */
    enum handler_set handlers;
    uint64_t actions, nesting; /* default limits */
    /* Makes the machine code. */
    bool (*finish)(struct module *module, struct problem *problem);
};

extern const struct target control_target, user_target, watcher_target, bpf_target, kmod_target;

struct module {
    struct build *build;
    const struct target *target;
    struct core_settings settings;
    LLVMContextRef llvm;
    LLVMModuleRef ir;
    LLVMModuleRef exports; /* declares the core's functions, and is read much faster than the core */
    LLVMBuilderRef builder;
    LLVMTypeRef word, pointer;

    LLVMValueRef *functions; /* by routine number, once something calls them */
    routine_list pending;    /* declared, and not yet emitted */
    LLVMValueRef *shapes;    /* by global number */
    struct map strings;
    bool functions_use_shards;
    bool has_c; /* its image needs the object of the script's C */
    uint64_t scratch_size, stack_size;
    bool always_allocates_registers; /* the quick way spills more than fits on a stack in the kernel */
    const struct routine *longest;
    size_t longest_size;      /* in instructions, as emitted */
    struct problem complaint; /* the first error that LLVM reported */
};

static inline bool module_runs_events(const struct module *module)
{
    return module->target->handlers == HANDLERS_EVENTS;
}

/* Whether the module has the handler of this probe. */
static inline bool module_has_probe(const struct module *module, size_t number)
{
    uint64_t runtime = module->build->bundle->probes.items[number].runtime;
    if (!module_runs_events(module))
        return module->target->handlers == HANDLERS_CONTROL && runtime == RUNTIME_CONTROLLER;
    return runtime != RUNTIME_CONTROLLER && (runtime == RUNTIME_USER) == (module->target == &user_target);
}

/* The optimiser's time grows faster than a function's length, so a module with a very long one goes without.
 */
static inline bool module_is_optimised(const struct module *module)
{
    enum {
        LONGEST_TO_OPTIMISE = 6000
    };
    return module_runs_events(module) && module->longest_size <= LONGEST_TO_OPTIMISE;
}

size_t module_function_size(LLVMValueRef function);
bool module_open(struct module *module, struct build *build, const struct target *target,
                 struct problem *problem);
void module_close(struct module *module);
/* `part` is "exports" or "core". */
LLVMModuleRef module_read_core(const struct module *module, const char *part, struct problem *problem);

/* A function with the same machine options as the core's. */
LLVMValueRef module_add_function(struct module *module, const char *name, LLVMTypeRef type,
                                 LLVMLinkage linkage);
/* Declares a function of the core. NULL if this target's core has none by that name. */
LLVMValueRef module_core_function(struct module *module, const char *name);
LLVMValueRef module_add_constant(struct module *module, const char *name, const void *bytes, size_t size);
/* A constant array that the core or the module's own C refers to by name. */
void module_export_words(struct module *module, const char *name, const uint64_t *numbers, size_t count);
void module_add_attribute(struct module *module, LLVMValueRef function, LLVMAttributeIndex index,
                          const char *name);
void module_add_call_attribute(const struct module *module, LLVMValueRef call, const char *name);
void module_add_text_attribute(struct module *module, LLVMValueRef function, const char *name,
                               const char *value);
bool module_has_attribute(LLVMValueRef function, const char *name);

/* machine.c */
struct machine_options {
    const char *cpu, *features;
    LLVMRelocMode relocation;
    LLVMCodeModel model;
};

LLVMTargetMachineRef machine_create(const struct module *module, const struct machine_options *options,
                                    struct problem *problem);
/* Links in the core's hot functions, or with `whole`, all that the script needs. */
bool machine_link_core(struct module *module, bool whole, struct problem *problem);
bool machine_run_passes(struct module *module, LLVMTargetMachineRef machine, const char *passes,
                        struct problem *problem);
bool machine_optimise(struct module *module, LLVMTargetMachineRef machine, struct problem *problem);
/* With the option for IR, prints that instead and leaves `object` empty. */
bool machine_emit(struct module *module, LLVMTargetMachineRef machine, struct bundle_bytes *object,
                  struct problem *problem);
