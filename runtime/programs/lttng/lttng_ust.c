/* LTTng's tracef() calls into its library only while a word in the tracepoint's object is not zero. The
 * library formats the message on the heap, finds nobody to give it to, and frees it. That call of free() thus
 * serves as the site of a marker. */
#include "runtime/programs/lttng/lttng_ust.h"

#include "debuginfo/code/exits.h"
#include "runtime/tracee.h"

enum {
    STATE_OFFSET = 24,
    LISTENERS_OFFSET = 32,
};

static const char OBJECT[] = "lttng_ust_tracepoint_lttng_ust_tracef___event";
static const struct marker MARKER = {.provider = "lttng_ust_tracef", .name = "event"};

/* The function's returns, or with `slot` its calls through that word. */
static void find_branches(struct elf_file *file, const char *function, uint64_t slot, struct lttng_ust *found)
{
    uint64_t address = elf_file_symbol(file, function);
    uint64_t end;
    if (!address || !elf_file_function_at(file, address, &address, &end))
        return;
    for (struct branch branch; address < end && exits_read_branch(file, address, &branch);
         address = branch.next) {
        struct marker marker = MARKER;
        marker.address = address;
        marker.operands = file->arch->calls.first_argument;
        if (!slot && branch.is_return)
            vector_push(&file->arena, &found->resets, address);
        else if (slot && branch.slot == slot)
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
bool lttng_ust_switch(const struct lttng_ust *library, int memory, uint64_t bias, bool on)
{
    uint64_t object = 0;
    uint64_t listeners = 0;
    int32_t state = on;
    if (!library->object)
        return true;
    if (!library->slot || !tracee_read(memory, bias + library->slot, &object, sizeof object) || !object)
        object = bias + library->object;
    /* LTTng may be recording it too. */
    return !tracee_read(memory, object + LISTENERS_OFFSET, &listeners, sizeof listeners) || listeners ||
           tracee_write(memory, object + STATE_OFFSET, &state, sizeof state);
}
