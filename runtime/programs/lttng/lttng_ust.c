/* LTTng's tracef() calls into its library only while a word in the tracepoint's object is not zero. The
 * library formats the message on the heap, finds nobody to give it to, and frees it. That call of free() thus
 * serves as the site of a marker. */
#include "runtime/programs/lttng/lttng_ust.h"

#include <Zydis/Zydis.h>

#include "runtime/tracee.h"

enum {
    STATE_OFFSET = 24,
    LISTENERS_OFFSET = 32,
    STUB_INSTRUCTIONS = 2, /* a jump, perhaps after endbr64 */
};

static const char OBJECT[] = "lttng_ust_tracepoint_lttng_ust_tracef___event";
static const struct marker MARKER = {.provider = "lttng_ust_tracef", .name = "event", .operands = "8@%rdi"};

struct branch {
    ZydisMnemonic mnemonic;
    uint64_t next;
    uint64_t target; /* where it goes, or with `is_indirect` the word that says so; 0 if unknown */
    bool is_indirect;
};

static bool decode(const struct elf_file *file, uint64_t address, struct branch *branch)
{
    ZydisDecoder decoder;
    ZydisDecodedInstruction instruction;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    size_t available;
    const uint8_t *bytes = elf_file_bytes_at(file, address, &available);
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    if (!bytes || ZYAN_FAILED(ZydisDecoderDecodeFull(&decoder, bytes, available, &instruction, operands)))
        return false;
    *branch = (struct branch){.mnemonic = instruction.mnemonic, .next = address + instruction.length};
    ZyanU64 target;
    if (instruction.operand_count_visible &&
        ZYAN_SUCCESS(ZydisCalcAbsoluteAddress(&instruction, operands, address, &target))) {
        branch->target = target;
        branch->is_indirect = operands->type == ZYDIS_OPERAND_TYPE_MEMORY;
    }
    return true;
}

static bool calls_through(const struct elf_file *file, struct branch call, uint64_t slot)
{
    if (call.mnemonic != ZYDIS_MNEMONIC_CALL)
        return false;
    uint64_t address = call.target;
    for (int i = 0; i < STUB_INSTRUCTIONS && !call.is_indirect && decode(file, address, &call); i++)
        address = call.next;
    return call.is_indirect && call.target == slot;
}

/* The function's returns, or with `slot` its calls through that word. */
static void find_branches(struct elf_file *file, const char *function, uint64_t slot, struct lttng_ust *found)
{
    uint64_t address = elf_file_symbol(file, function);
    uint64_t end;
    if (!address || !elf_file_function_at(file, address, &address, &end))
        return;
    for (struct branch branch; address < end && decode(file, address, &branch); address = branch.next) {
        struct marker marker = MARKER;
        marker.address = address;
        if (!slot && branch.mnemonic == ZYDIS_MNEMONIC_RET)
            vector_push(&file->arena, &found->resets, address);
        else if (slot && calls_through(file, branch, slot))
            vector_push(&file->arena, &file->markers, marker);
    }
}

struct lttng_ust lttng_ust_examine(struct elf_file *file, const struct bundle *bundle)
{
    struct lttng_ust found = {0};
    bool is_wanted = false;
    vector_each(probe, &bundle->probes)
        is_wanted |= probe->attachment.kind == PROBE_MARKER &&
                     marker_matches(&MARKER, probe->attachment.marker.pattern.provider,
                                    probe->attachment.marker.pattern.name);
    if (!is_wanted || bundle->runtime != RUNTIME_USER)
        return found;
    find_branches(file, "lttng_ust_tracepoint_module_register", 0, &found);
    uint64_t free_slot = elf_file_symbol(file, "lttng_ust__tracef") ? elf_file_import_slot(file, "free") : 0;
    if (!free_slot)
        return found;
    find_branches(file, "lttng_ust__tracef", free_slot, &found);
    find_branches(file, "lttng_ust__vtracef", free_slot, &found);
    found.object = elf_file_symbol(file, OBJECT);
    found.slot = elf_file_import_slot(file, OBJECT);
    return found;
}

/* An executable has its own copy of the object, which replaces the library's once that is relocated. */
void lttng_ust_switch(const struct lttng_ust *library, int memory, uint64_t bias, bool on)
{
    uint64_t object = 0;
    uint64_t listeners = 0;
    int32_t state = on;
    if (!library->object)
        return;
    if (!library->slot || !tracee_read(memory, bias + library->slot, &object, sizeof object) || !object)
        object = bias + library->object;
    /* LTTng may be recording it too. */
    if (tracee_read(memory, object + LISTENERS_OFFSET, &listeners, sizeof listeners) && !listeners)
        tracee_write(memory, object + STATE_OFFSET, &state, sizeof state);
}
