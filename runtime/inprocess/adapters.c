/* Mapping an adapter into an interpreter. runtime/programs/adapter_abi.h says what one is.
 *
 * Its code comes from a sealed memory file, which gives it a name in /proc/PID/maps and lets the kernel set
 * uprobes in it. From then on it is a module like any other, with sites of its own. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "runtime/inprocess/injection/descriptor.h"
#include "runtime/inprocess/space.h"
#include "support/system/file.h"
#include "support/system/page.h"

/* Of an adapter, whose addresses start at 0. */
struct layout {
    uint64_t code_size, size;
};

static struct layout layout_of(const struct elf_file *image)
{
    struct layout layout = {0};
    vector_each(segment, &image->segments)
        if (segment->p_type == PT_LOAD)
            *(segment->p_flags & PF_X ? &layout.code_size : &layout.size) =
                page_round_up(segment->p_vaddr + segment->p_memsz);
    return layout;
}

int adapter_create_file(const struct elf_file *image)
{
    int descriptor = memfd_create(image->path, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (descriptor >= 0 &&
        (!file_write_descriptor(descriptor, image->bytes, image->size) ||
         fcntl(descriptor, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0))
        file_close(&descriptor);
    return descriptor;
}

static struct bundle_bytes imports_of(struct arena *arena, const struct loaded_module *interpreter)
{
    const address_list *imports = &interpreter->plan->needs.adapter.imports;
    uint64_t *words = arena_array(arena, uint64_t, imports->count);
    for (size_t i = 0; i < imports->count; i++)
        words[i] = imports->items[i] ? interpreter->bias + imports->items[i] : 0;
    return (struct bundle_bytes){(const char *)words, imports->count * sizeof *words};
}

/* The adapter that an earlier run gave to this interpreter, or 0. */
static uint64_t find_resident(struct arena *arena, const struct thread *thread, const struct elf_file *image,
                              struct bundle_bytes imports)
{
    const char *path = programs_mapping_path(arena, image);
    uint64_t offset = elf_file_symbol(image, "adapter_imports");
    char *found = arena_alloc(arena, imports.size);
    mapping_list mappings = mappings_read(arena, thread->tid);
    vector_each(mapping, &mappings)
        if (!mapping->offset && strcmp(mapping->path, path) == 0 &&
            tracee_read(thread->space->memory, mapping->start + offset, found, imports.size) &&
            memcmp(found, imports.bytes, imports.size) == 0)
            return mapping->start;
    return 0;
}

static uint64_t symbol_of(const struct loaded_module *adapter, const char *name)
{
    return adapter->bias + elf_file_symbol(adapter->plan->file, name);
}

/* A resident adapter keeps its variables. It gets the same code again, but from this run's file. */
static int64_t map_code(struct injection *injection, const struct thread *thread,
                        struct loaded_module *adapter)
{
    struct layout layout = layout_of(adapter->plan->file);
    int64_t descriptor = descriptor_pass(injection, thread->pid, adapter->interpreter->plan->adapter_file);
    if (descriptor < 0)
        return descriptor;
    int64_t start =
        adapter->bias ? (int64_t)adapter->bias : inject_map(injection, layout.size, PROT_READ | PROT_WRITE);
    int64_t result = start < 0
                         ? start
                         : INJECT(injection, SYS_mmap, (uint64_t)start, layout.code_size,
                                  PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_FIXED, (uint64_t)descriptor, 0);
    INJECT(injection, SYS_close, (uint64_t)descriptor);
    if (result < 0 && start >= 0 && !adapter->bias)
        INJECT(injection, SYS_munmap, (uint64_t)start, layout.size);
    adapter->bias = adapter->low = (uint64_t)start;
    adapter->high = adapter->low + layout.size;
    return result;
}

static bool write_request(const struct space *space, const struct loaded_module *adapter,
                          struct bundle_bytes imports)
{
    const struct adaptation *adaptation = &adapter->interpreter->plan->needs.adapter;
    struct adapter_request request = adaptation->request;
    request.has_generated_code = space->had_generated_code;
    request.data_start += adapter->interpreter->bias;
    bool ok =
        tracee_write(space->memory, symbol_of(adapter, "adapter_imports"), imports.bytes, imports.size) &&
        tracee_write(space->memory, symbol_of(adapter, "adapter"), &request, sizeof request);
    vector_each(hook, &adaptation->hooks)
        if (hook->gate)
            ok &= tracee_write(space->memory, adapter->bias + hook->gate, &(bool){true}, sizeof(bool));
    return ok;
}

/* With an old size of 0, mremap() maps the same shared page a second time. It refuses a BPF map's. */
static int64_t share_liveness(struct injection *injection, const struct thread *thread,
                              const struct loaded_module *adapter)
{
    const struct shared_memory *memory = thread->space->agents->memory;
    uint64_t place = symbol_of(adapter, "adapter_liveness");
    if (!memory->is_kernels)
        return INJECT(injection, SYS_mremap, agent_liveness(thread->space), 0, ADAPTER_LIVENESS_BYTES,
                      MREMAP_MAYMOVE | MREMAP_FIXED, place);
    int64_t descriptor = descriptor_pass(injection, thread->pid, memory->descriptor);
    if (descriptor < 0)
        return descriptor;
    int64_t result = INJECT(injection, SYS_mmap, place, ADAPTER_LIVENESS_BYTES, PROT_READ,
                            MAP_SHARED | MAP_FIXED, (uint64_t)descriptor, 0);
    INJECT(injection, SYS_close, (uint64_t)descriptor);
    return result;
}

const char *adapter_map(const struct thread *thread, struct loaded_module *adapter)
{
    const struct space *space = thread->space;
    struct arena arena = {0};
    struct bundle_bytes imports = imports_of(&arena, adapter->interpreter);
    adapter->bias = find_resident(&arena, thread, adapter->plan->file, imports);
    struct injection injection;
    int64_t result = -EPERM;
    if (inject_begin(&injection, thread->tid, space->memory, agent_stub(space))) {
        result = map_code(&injection, thread, adapter);
        if (result >= 0)
            result =
                write_request(space, adapter, imports) ? share_liveness(&injection, thread, adapter) : -EIO;
        inject_end(&injection);
    }
    arena_free(&arena);
    if (result == -EPERM)
        return "its seccomp filter forbids system calls that the adapter needs";
    return result < 0 ? strerror((int)-result) : NULL;
}

bool adapter_switch_off(struct injection *injection, const struct loaded_module *adapter)
{
    return INJECT(injection, SYS_mmap, symbol_of(adapter, "adapter_liveness"), ADAPTER_LIVENESS_BYTES,
                  PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, UINT64_MAX, 0) >= 0;
}

/* One that stays must not keep the run's memory alive. */
void adapter_unmap(struct injection *injection, const struct loaded_module *adapter)
{
    char start[SELFMAG];
    if (!tracee_read(injection->memory, adapter->low, start, sizeof start) ||
        memcmp(start, ELFMAG, SELFMAG) != 0)
        return;
    uint8_t is_resident = true;
    tracee_read(injection->memory, symbol_of(adapter, "adapter_is_resident"), &is_resident,
                sizeof is_resident);
    if (is_resident)
        adapter_switch_off(injection, adapter);
    else
        INJECT(injection, SYS_munmap, adapter->low, adapter->high - adapter->low);
}

/* The loader then makes part of it read-only. */
bool module_is_relocated(const struct loaded_module *module, const mapping_list *mappings)
{
    const GElf_Phdr *segment = elf_file_segment(module->plan->file, PT_GNU_RELRO);
    if (!segment || page_start(segment->p_vaddr + segment->p_memsz) == page_start(segment->p_vaddr))
        return true;
    vector_each(mapping, mappings)
        if (module->bias + segment->p_vaddr - mapping->start < mapping->end - mapping->start)
            return !mapping->is_writable;
    return true;
}

void adapter_wake_threads(const struct thread *thread, const struct loaded_module *adapter)
{
    const struct space *space = thread->space;
    if (!space->is_pending || !adapter->interpreter->plan->needs.adapter.request.services)
        return;
    struct arena arena = {0};
    mapping_list mappings = mappings_read(&arena, thread->tid);
    bool is_relocated = module_is_relocated(adapter->interpreter, &mappings);
    arena_free(&arena);
    if (!is_relocated)
        return;
    uint64_t wake = symbol_of(adapter, "adapter_wake");
    vector_each(other, &space->threads) {
        struct injection injection;
        if (!(*other)->is_held || !inject_begin(&injection, (*other)->tid, space->memory, agent_stub(space)))
            continue;
        inject_function(&injection, wake);
        inject_end(&injection);
    }
}

bool adapter_has_yet_to_avert(const struct space *space, const struct loaded_module *adapter)
{
    vector_each(hook, &adapter->interpreter->plan->needs.adapter.hooks) {
        uint8_t is_due = false;
        if (hook->averts_hazard &&
            tracee_read(space->memory, adapter->bias + hook->gate, &is_due, sizeof is_due) && is_due)
            return true;
    }
    return false;
}

/* The text is read from our own copy of the adapter, so a target cannot choose it. */
const char *adapter_complaint(struct arena *arena, const struct space *space,
                              const struct loaded_module *adapter, bool *is_fatal)
{
    struct adapter_complaint complaint = {0};
    tracee_read(space->memory, symbol_of(adapter, "adapter_complaint"), &complaint, sizeof complaint);
    uint64_t size = 0;
    uint64_t offset = complaint.text - adapter->bias;
    if (offset - elf_file_section(adapter->plan->file, ".rodata", &size) >= size)
        return NULL;
    size_t available;
    const char *text = (const char *)elf_file_bytes_at(adapter->plan->file, offset, &available);
    *is_fatal = complaint.is_fatal;
    return arena_printf(arena, "%s: %.*s", adapter->interpreter->plan->name, (int)available, text);
}
