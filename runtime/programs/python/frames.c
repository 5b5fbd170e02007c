#include "runtime/programs/frames.h"

#include <string.h>

#include "debuginfo/code/frames.h"
#include "runtime/programs/interpreter.h"

/* From 3.13 on, _PyRuntime starts with offsets for debuggers. These are the places there of those that may
 * change within a version. */
struct own_offsets {
    size_t thread_next, thread_id, thread_frame;
};

enum {
    OWN_FINALIZING = 32,
    OWN_INTERPRETERS = 40,
    OWN_INTERPRETER_NEXT = 64,
    OWN_INTERPRETER_THREADS = 72,
    OWN_BYTES = 256,
};

#define WIDE_STRINGS .ascii_characters = 48, .other_characters = 72
#define NARROW_STRINGS .ascii_characters = 40, .other_characters = 56
#define OLD_FRAMES                                                                                      \
    .finalizing = 16, .interpreters = 32, .interpreter_threads = 8, .thread_next = 8, .thread_id = 176, \
    .thread_frame = 24, .frame_previous = 24, .frame_code = 32, .code_name = 112, .code_file = 104,     \
    .code_first_line = 40, .code_lines = 120, WIDE_STRINGS
#define NEW_FRAMES .frame_instruction = 56, .code_name = 120, .code_file = 112, .code_lines = 136

static const struct {
    uint32_t version;
    struct python_layout layout;
    struct own_offsets own;
} VERSIONS[] = {
    {309, {OLD_FRAMES, .frame_instruction = 104}, {0}},
    {310, {OLD_FRAMES, .frame_instruction = 96, .thread_link = 48, .link_previous = 8}, {0}},
    {311,
     {NEW_FRAMES, WIDE_STRINGS, .finalizing = 24, .interpreters = 40, .interpreter_threads = 16,
      .thread_next = 8, .thread_id = 152, .thread_link = 56, .link_frame = 8, .link_previous = 16,
      .frame_previous = 48, .frame_code = 32, .frame_owner = 69, .frame_is_entry = 68, .code_first_line = 72,
      .code_first_traced = 168, .code_instructions = 184},
     {0}},
    {312,
     {NEW_FRAMES, NARROW_STRINGS, .finalizing = 24, .interpreters = 40, .interpreter_threads = 72,
      .thread_next = 8, .thread_id = 136, .thread_link = 56, .link_previous = 8, .frame_previous = 8,
      .frame_owner = 70, .code_first_line = 68, .code_first_traced = 176, .code_instructions = 192},
     {0}},
    {313,
     {NEW_FRAMES, NARROW_STRINGS, .frame_previous = 8, .frame_owner = 70, .code_first_line = 68,
      .code_first_traced = 184, .code_instructions = 200},
     {168, 192, 184}},
    {314,
     {NEW_FRAMES, NARROW_STRINGS, .frame_previous = 8, .frame_owner = 74, .code_first_line = 68,
      .code_first_traced = 192, .code_instructions = 208},
     {192, 216, 208}},
    {315,
     {NEW_FRAMES, NARROW_STRINGS, .frame_previous = 8, .frame_owner = 74, .code_first_line = 68,
      .code_first_traced = 192, .code_instructions = 208},
     {192, 240, 208}},
};

static uint32_t offset_at(const uint8_t *offsets, size_t place)
{
    uint64_t offset;
    memcpy(&offset, offsets + place, sizeof offset);
    return (uint32_t)offset;
}

static bool take_own_offsets(const struct elf_file *file, uint64_t runtime, const struct own_offsets *own,
                             struct python_layout *layout)
{
    static const char COOKIE[] = "xdebugpy";
    size_t available;
    const uint8_t *offsets = elf_file_bytes_at(file, runtime, &available);
    if (available < OWN_BYTES || memcmp(offsets, COOKIE, strlen(COOKIE)) != 0)
        return false;
    layout->finalizing = offset_at(offsets, OWN_FINALIZING);
    layout->interpreters = offset_at(offsets, OWN_INTERPRETERS);
    layout->interpreter_next = offset_at(offsets, OWN_INTERPRETER_NEXT);
    layout->interpreter_threads = offset_at(offsets, OWN_INTERPRETER_THREADS);
    layout->thread_next = offset_at(offsets, own->thread_next);
    layout->thread_id = offset_at(offsets, own->thread_id);
    layout->thread_frame = offset_at(offsets, own->thread_frame);
    return true;
}

/* Objects have another head in a build without the global lock, and in one that lists them all. */
static bool has_other_objects(const struct elf_file *file)
{
    return elf_file_export(file, "_Py_DecRefShared") || elf_file_export(file, "PyModule_Create2TraceRefs");
}

bool python_frames_describe(const struct elf_file *file, uint64_t low, struct interpreter_layout *layout)
{
    uint64_t runtime = elf_file_export(file, "_PyRuntime");
    uint64_t evaluator = runtime ? elf_file_export(file, "_PyEval_EvalFrameDefault") : 0;
    if (!evaluator)
        return false;
    layout->kind = FRAME_PYTHON;
    layout->version = python_interpreter.version_of(file);
    for (size_t i = 0; i < COUNT_OF(VERSIONS) && !has_other_objects(file); i++) {
        layout->python = VERSIONS[i].layout;
        if (layout->version != VERSIONS[i].version ||
            (VERSIONS[i].own.thread_id &&
             !take_own_offsets(file, runtime, &VERSIONS[i].own, &layout->python)))
            continue;
        struct frame frame = {evaluator, evaluator, 0};
        frame_find(file, evaluator, &frame);
        layout->python.interpreters += (uint32_t)(runtime - low);
        layout->python.finalizing += (uint32_t)(runtime - low);
        layout->evaluator = (uint32_t)(evaluator - low);
        layout->evaluator_size = (uint32_t)(frame.end - evaluator);
        return true;
    }
    return false;
}
