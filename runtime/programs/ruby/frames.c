#include "runtime/programs/frames.h"

#include <string.h>

#include "debuginfo/code/frames.h"
#include "debuginfo/code/thread_locals.h"
#include "runtime/programs/interpreter.h"

enum {
    WORD = 8,
    FEWEST_INSTRUCTIONS = 128,
    /* Between these lies the number of the ids that Ruby is compiled with. */
    FEWEST_IDS = 170,
    MOST_IDS = 400,
};

#define OLD_BODY .body_lines = 120, .body_parent = 168
#define NEW_BODY .body_lines = 112, .line_entry_size = 12, .context_thread = 48, .thread_context = 48

static const struct {
    uint32_t version;
    struct ruby_layout layout;
} VERSIONS[] = {
    {207,
     {OLD_BODY, .context_thread = 56, .thread_context = 32, .thread_id = 72, .frame_size = 56,
      .line_entry_size = 8}},
    {300, {OLD_BODY, .context_thread = 56, .thread_context = 40, .frame_size = 56, .line_entry_size = 8}},
    {301, {OLD_BODY, .context_thread = 48, .thread_context = 40, .frame_size = 64, .line_entry_size = 12}},
    {302, {NEW_BODY, .frame_size = 64}},
    {303, {NEW_BODY, .frame_size = 56}},
    {304,
     {NEW_BODY, .frame_size = 56, .body_parent = 160, .body_attributes = 260, .class_path = 152,
      .class_is_named = 149, .class_attached = 128}},
    {400,
     {NEW_BODY, .frame_size = 56, .body_parent = 168, .class_path = 152, .class_is_named = 149,
      .class_attached = 136}},
};

static const uint8_t *section_bytes(const struct elf_file *file, const char *name, uint64_t *address,
                                    uint64_t *size)
{
    size_t available = 0;
    *address = elf_file_section(file, name, size);
    const uint8_t *bytes = *address ? elf_file_bytes_at(file, *address, &available) : NULL;
    *size = bytes && *size <= available ? *size : 0;
    return bytes;
}

static uint64_t word_at(const uint8_t *bytes)
{
    uint64_t word;
    memcpy(&word, bytes, sizeof word);
    return word;
}

/* The table of symbols starts with the number of its ids, and has its list two words on. */
static bool list_symbol_candidates(const struct elf_file *file, uint64_t low, struct ruby_layout *layout)
{
    uint64_t address;
    uint64_t size;
    const uint8_t *data = section_bytes(file, ".data", &address, &size);
    size_t count = 0;
    for (uint64_t at = -address % WORD; at + 3 * (uint64_t)WORD <= size && count < RUBY_SYMBOL_CANDIDATES;
         at += WORD) {
        uint64_t list = at + 2 * (uint64_t)WORD;
        if (word_at(data + at) >= FEWEST_IDS && word_at(data + at) <= MOST_IDS &&
            !word_at(data + at + WORD) && !word_at(data + list))
            layout->symbol_candidates[count++] = (uint32_t)(address + list - low);
    }
    return count;
}

/* The evaluator has a table with the address of each instruction's code, so it is the function that the
 * longest row of addresses leads into. They are in the file's relocations, or else already in their place. A
 * few may lead to a part that the compiler has moved away. */
static void look_for_evaluator(const struct elf_file *file, const char *section, size_t first, size_t stride,
                               struct frame *best, size_t *most)
{
    enum {
        LONGEST_GAP = 8
    };
    uint64_t address;
    uint64_t size;
    const uint8_t *bytes = section_bytes(file, section, &address, &size);
    struct frame frame = {0};
    size_t count = 0;
    size_t gap = LONGEST_GAP;
    for (uint64_t at = first; at + WORD <= size; at += stride) {
        uint64_t target = word_at(bytes + at);
        if (target > frame.start && target < frame.end) {
            gap = 0;
            *best = ++count > *most ? frame : *best;
            *most = count > *most ? count : *most;
        } else if (++gap > LONGEST_GAP) {
            const GElf_Phdr *segment = elf_file_segment_at(file, target);
            if (!segment || !(segment->p_flags & PF_X) || !frame_find(file, target, &frame))
                frame = (struct frame){0};
            count = gap = 0;
        }
    }
}

static bool find_context(const struct elf_file *file, uint64_t low, struct ruby_layout *layout)
{
    if (layout->thread_id) {
        uint64_t running = elf_file_export(file, "ruby_current_execution_context_ptr");
        layout->running_context = (uint32_t)(running - low);
        return running;
    }
    const GElf_Phdr *segment = elf_file_segment(file, PT_TLS);
    layout->locals = thread_local_find(file, 0);
    layout->locals.slot -= low;
    layout->local_words = segment ? (uint32_t)(segment->p_memsz / WORD) : 0;
    return segment && layout->locals.way;
}

bool ruby_frames_describe(const struct elf_file *file, uint64_t low, struct interpreter_layout *layout)
{
    uint32_t version = ruby_interpreter.version_of(file);
    if (!version)
        return false;
    layout->kind = FRAME_RUBY;
    layout->version = version;
    for (size_t i = 0; i < COUNT_OF(VERSIONS); i++) {
        layout->ruby = VERSIONS[i].layout;
        if (version != VERSIONS[i].version || !find_context(file, low, &layout->ruby) ||
            !list_symbol_candidates(file, low, &layout->ruby))
            continue;
        /* Without it, any of the file's functions has to do. */
        struct frame evaluator = {low, low + UINT32_MAX, 0};
        size_t most = FEWEST_INSTRUCTIONS;
        look_for_evaluator(file, ".data.rel.ro", 0, WORD, &evaluator, &most);
        if (most == FEWEST_INSTRUCTIONS)
            look_for_evaluator(file, ".rela.dyn", offsetof(Elf64_Rela, r_addend), sizeof(Elf64_Rela),
                               &evaluator, &most);
        uint64_t constants;
        uint64_t size;
        section_bytes(file, ".rodata", &constants, &size);
        layout->ruby.constants = (uint32_t)(constants - low);
        layout->ruby.constants_size = (uint32_t)size;
        layout->evaluator = (uint32_t)(evaluator.start - low);
        layout->evaluator_size = (uint32_t)(evaluator.end - evaluator.start);
        return true;
    }
    return false;
}
