/* From ordinary IR to BPF that the verifier accepts, whatever the script and the core do.
 *
 * The verifier wants every loop bounded, calls shallow and not recursive, and every pointer provably in
 * range. So:
 *
 * - steps.c: each function becomes a step. It runs until it would loop, call or return, notes in its frame
 *   where to go on, and returns the frame to run next. Frames are in the region.
 * - driver.c: each program runs steps under bpf_loop. A step is a global function with one integer argument,
 *   so the verifier checks it once, with no loop in it.
 * - memory.c: each pointer is only an integer, and is masked into the region right where it is used.
 * - task.c: the current task is read without a helper, where its layout is known.
 * - image.c: the object file becomes a list of functions, from which the loader assembles programs. */
#pragma once

#include "codegen/module.h"

/* A frame's first words. Its arguments follow, and then the variables that outlive a step. */
enum frame_word {
    FRAME_FUNCTION,
    FRAME_RESUME,
    FRAME_CALLER,
    FRAME_RESULT,
    FRAME_ARGUMENTS,
};

enum {
    LARGEST_DISPLACEMENT = 30000 /* an instruction has 16 bits for one */
};

struct step {
    LLVMValueRef original, function;
    uint64_t frame_size;
    VECTOR(struct step *) callees;
};

struct steps {
    struct module *module;
    VECTOR(struct step) all; /* a step's number is its position */
};

/* Pointers are offsets plus this, which the mask removes. It keeps offset 0 from being a null pointer. */
#define REGION_BIAS (UINT64_C(1) << 40)

static inline LLVMValueRef word(const struct module *module, uint64_t value)
{
    return LLVMConstInt(module->word, value, false);
}

#define PROGRAMS_REGION_SYMBOL "programs_region"

/* Programs, as opposed to what they call, carry this attribute. */
#define PROGRAM_ATTRIBUTE "tscript-program"
/* The function that `instruction` calls, if it is a call of one that has a body. */
LLVMValueRef bpf_callee(LLVMValueRef instruction);
LLVMValueRef bpf_frame_word(const struct module *module, LLVMValueRef frame, uint64_t index);
LLVMValueRef bpf_call_helper(const struct module *module, unsigned number, LLVMValueRef *arguments,
                             unsigned count);
/* Starts a frame for `step`. `frame` and `caller` are integers. */
void bpf_push_frame(const struct steps *steps, const struct step *step, LLVMValueRef frame,
                    LLVMValueRef caller, const LLVMValueRef *arguments, unsigned count);

bool steps_make(struct steps *steps, LLVMTargetMachineRef machine, struct problem *problem);
/* Replaces the calls in each program by loops that run steps, and returns the memory that the frames need. */
uint64_t driver_build(struct steps *steps);
/* Gives each constant a place in the region, and replaces it and the region itself by integers. */
bool memory_place_constants(struct module *module, struct problem *problem);
void memory_confine(struct module *module);
/* These emit bpf_task_ids(), bpf_typed_load() and bpf_task_name(), the last for a real address. */
LLVMValueRef task_read_ids(const struct module *module);
LLVMValueRef task_load_typed(const struct module *module, LLVMValueRef call);
void task_copy_name(const struct module *module, LLVMValueRef into);
bool image_from_object(struct arena *arena, struct bundle_bytes object, struct bundle_image *image,
                       struct problem *problem);
