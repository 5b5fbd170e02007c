#include "runtime/kernel/attach/uprobe_sites.h"

#include <string.h>

#include "abi/kernel.h"
#include "arch/patch/uprobe_place.h"
#include "debuginfo/code/frames.h"
#include "debuginfo/operand.h"
#include "runtime/kernel/obstacles.h"
#include "runtime/tracee.h"
#include "support/system/file.h"

enum {
    NEIGHBOURHOOD = 64 /* stands for a function whose extent is unknown */
};

static uint8_t saved_register(const struct arch *arch, int number)
{
    return number == REGISTER_NONE ? SAVED_NONE : arch->registers.saved_by_operand[number];
}

static void describe_operand(const struct elf_file *file, const struct marker *marker, unsigned number,
                             uint64_t place, struct uprobe_site *site)
{
    struct operand operand = marker_operand(file, marker, number);
    /* The kernel saves no vector registers for a uprobe. */
    if (operand.kind == OPERAND_UNREADABLE || operand.kind == OPERAND_VECTOR) {
        site->bad |= UINT64_C(1) << number;
        return;
    }
    /* A handler sees the pc at the uprobe, so an address in the file is a distance from there. */
    bool moves = operand.in_file && file->is_position_independent;
    site->wanted |= UINT64_C(1) << number;
    site->operands[number] = (struct site_operand){
        .number = operand.number - (moves ? (int64_t)place : 0),
        .base = moves ? (uint8_t)file->arch->registers.pc : saved_register(file->arch, operand.base),
        .index = saved_register(file->arch, operand.index),
        .index_width = (uint8_t)operand.index_width,
        .scale = (uint8_t)operand.scale,
        .is_memory = operand.kind == OPERAND_MEMORY,
        .size = (uint8_t)operand.size,
        .is_signed = operand.is_signed,
        .shift = operand.is_high_byte ? 8 : 0,
    };
}

static offset_t write_site(const struct session *session, const struct elf_file *file,
                           const struct marker_match *match, uint64_t place)
{
    struct uprobe_site site = {.signature = marker_signature(match->marker)};
    for (unsigned i = 0; i < MAX_OPERANDS; i++)
        if (session->bundle->probes.items[match->probe].attachment.operands >> i & 1)
            describe_operand(file, match->marker, i, place, &site);
    struct buffer bytes = {0};
    buffer_append(&bytes, &site, sizeof site);
    marker_add_names(&bytes, match->marker);
    offset_t offset = region_allocate(&session->region, bytes.length);
    if (offset)
        memcpy(region_place(&session->region, offset), bytes.bytes, bytes.length);
    buffer_free(&bytes);
    return offset;
}

static uint64_t file_offset(const struct elf_file *file, uint64_t address)
{
    const GElf_Phdr *segment = address ? elf_file_segment_at(file, address) : NULL;
    return segment ? address - segment->p_vaddr + segment->p_offset : 0;
}

static bool is_stale(const struct uprobe_place *place, int number)
{
    return number != REGISTER_NONE && place->stale_registers >> number & 1;
}

/* Whether the handler would see all that it reads as it is at its own site. */
static bool serves(const struct uprobe_place *place, const struct bundle *bundle, const struct elf_file *file,
                   const struct marker_match *match)
{
    uint64_t wanted = bundle->probes.items[match->probe].attachment.operands;
    if ((wanted && place->has_stale_memory) || (place->stale_registers && wanted & REGISTER_BITS))
        return false;
    for (unsigned i = 0; i < MAX_OPERANDS; i++) {
        struct operand operand = wanted >> i & 1 ? marker_operand(file, match->marker, i)
                                                 : (struct operand){.kind = OPERAND_UNREADABLE};
        if (operand.kind != OPERAND_UNREADABLE &&
            (is_stale(place, operand.base) || is_stale(place, operand.index)))
            return false;
    }
    return true;
}

/* 0 if there is none. */
static uint64_t safe_place(const struct bundle *bundle, const struct elf_file *file,
                           const struct marker_match *match)
{
    uint64_t address = match->marker->address;
    struct uprobe_place place;
    if (!uprobe_place_is_unsafe(file, address))
        return address;
    if (uprobe_place_find(file, address, &place) && serves(&place, bundle, file, match))
        return place.address;
    return kernel_is_at_least(UPROBE_HARM_RELEASE) ? 0 : address;
}

/* A process's code from one file. */
struct copy {
    pid_t pid;
    struct mapping mapping;
};

typedef VECTOR(struct copy) copy_list;

static copy_list find_copies(struct arena *arena, const struct elf_file *file, const pid_list *processes)
{
    copy_list copies = {0};
    vector_each(pid, processes) {
        pid_t live = process_live_thread(*pid);
        mapping_list mappings = mappings_read(arena, live);
        vector_each(mapping, &mappings)
            if (mapping->is_executable && mapping->inode == file->status.st_ino)
                vector_push(arena, &copies, (struct copy){live, *mapping});
    }
    return copies;
}

static bool differs(const struct elf_file *file, const struct copy *copy, uint64_t start, uint64_t end)
{
    const struct mapping *mapping = &copy->mapping;
    uint64_t mapped_end = mapping->offset + mapping->end - mapping->start;
    start = start > mapping->offset ? start : mapping->offset;
    end = end < mapped_end ? end : mapped_end;
    end = end < file->size ? end : file->size;
    if (start >= end)
        return false;
    struct arena arena = {0};
    uint8_t *bytes = arena_alloc(&arena, end - start);
    int memory = tracee_open_memory(copy->pid);
    bool is_read = tracee_read(memory, mapping->start + start - mapping->offset, bytes, end - start);
    bool found = !is_read && !tracee_is_zombie(copy->pid);
    for (uint64_t i = 0; is_read && i < end - start; i++)
        found |= bytes[i] != file->bytes[start + i] && !uprobe_place_is_breakpoint(bytes[i]);
    file_close(&memory);
    arena_free(&arena);
    return found;
}

/* A uprobe inside a jump would be fatal, and one in code that has been moved would never fire. A whole
 * function can move. */
static bool is_patched(const struct elf_file *file, const copy_list *copies, uint64_t address)
{
    struct frame frame;
    if (!copies->count)
        return false;
    if (!frame_find(file, address, &frame))
        frame = (struct frame){.start = address - NEIGHBOURHOOD, .end = address + NEIGHBOURHOOD};
    uint64_t offset = file_offset(file, address);
    vector_each(copy, copies)
        if (differs(file, copy, offset - (address - frame.start), offset + (frame.end - address)))
            return true;
    return false;
}

bool uprobe_sites_write(struct session *session, const struct elf_file *file,
                        const marker_match_list *matches, const pid_list *patched, struct arena *owner,
                        hook_list *hooks)
{
    struct arena arena = {0};
    copy_list copies = find_copies(&arena, file, patched);
    bool ok = true;
    /* The kernel runs the handlers of one site in the reverse of the order of attaching. */
    for (size_t i = matches->count; i-- > 0;) {
        const struct marker_match *match = &matches->items[i];
        const struct marker *marker = match->marker;
        const struct elf_file *home = marker->adapter ? marker->adapter : file;
        uint64_t place = safe_place(session->bundle, home, match);
        struct hook hook = {.probe = match->probe,
                            .is_in_adapter = marker->adapter,
                            .offset = file_offset(home, place ? place : marker->address),
                            .semaphore_offset = file_offset(home, marker->semaphore),
                            .site = write_site(session, home, match, place),
                            .doubt = uprobe_place_doubt(home, place),
                            .refusal = place ? NULL : UPROBE_HARM};
        if (hook.doubt == UPROBE_SURELY_REFUSED)
            hook.refusal = UPROBE_REFUSED_INSTRUCTION;
        if (!marker->adapter && is_patched(file, &copies, marker->address))
            hook.refusal = "another run of tscript has a jump in that function; start both with "
                           "--runtime=bpf, or put both scripts in one";
        ok &= hook.site != 0;
        vector_push(owner, hooks, hook);
    }
    arena_free(&arena);
    return ok;
}
