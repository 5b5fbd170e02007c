#include "runtime/maps/user_maps.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

#include "abi/user_maps.h"
#include "runtime/maps/user_images.h"
#include "runtime/programs/programs.h"
#include "runtime/tracee.h"
#include "support/map.h"
#include "support/report.h"
#include "support/system/clock.h"
#include "support/system/file.h"
#include "support/system/page.h"

static const char VDSO[] = "[vdso]";

/* Targets can write to the region, so the controller keeps its own record of what it has published. */
struct known_image {
    offset_t offset; /* 0 if it could not be published */
    uint64_t low, high;
    VECTOR(GElf_Phdr) code;
};

struct known_mapping {
    struct user_mapping mapping;
    uint32_t offset;
};

struct known_process {
    VECTOR(uint32_t) mappings;
    int64_t next_look;
};

struct maps_keeper {
    struct session *session;
    struct user_maps *shared;
    struct map images, processes;
    VECTOR(struct known_mapping) mappings;
    offset_t agent; /* its image, or 0 */
    bool has_warned;
};

static offset_t note_room(struct maps_keeper *keeper, offset_t offset, const char *path)
{
    if (!offset && !keeper->has_warned)
        report_warning(
            "the script's memory has no room for the symbols and unwinding rules of %s; raise --memory",
            path);
    keeper->has_warned |= !offset;
    return offset;
}

static void read_image(struct maps_keeper *keeper, const char *way, const char *path,
                       struct known_image *image)
{
    struct session *session = keeper->session;
    struct problem ignored;
    struct elf_file *file = elf_file_open(way, &ignored);
    if (!file)
        return;
    image->low = UINT64_MAX;
    vector_each(segment, &file->segments) {
        if (segment->p_type != PT_LOAD)
            continue;
        image->low = segment->p_vaddr < image->low ? segment->p_vaddr : image->low;
        image->high = segment->p_vaddr + segment->p_memsz;
        if (segment->p_flags & PF_X)
            vector_push(&session->arena, &image->code, *segment);
    }
    if (image->low < image->high && image->high - image->low <= UINT32_MAX)
        image->offset = note_room(
            keeper, user_image_publish(&session->region, file, path, image->low, session->bundle->needs),
            path);
    elf_file_close(file);
}

static void read_bytes(struct maps_keeper *keeper, const void *bytes, size_t size, const char *name,
                       struct known_image *image)
{
    int copy = memfd_create("image", MFD_CLOEXEC);
    char *way = arena_printf(NULL, "/proc/self/fd/%d", copy);
    if (copy >= 0 && file_write_descriptor(copy, bytes, size))
        read_image(keeper, way, name, image);
    free(way);
    file_close(&copy);
}

/* Every 64-bit process has the same one as tscript. */
static void read_vdso(struct maps_keeper *keeper, struct known_image *image)
{
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
    if (header)
        read_bytes(keeper, header, header->e_shoff + (size_t)header->e_shnum * header->e_shentsize, VDSO,
                   image);
}

static const struct known_image *find_adapter(struct maps_keeper *keeper, const char *mapping_path)
{
    struct arena *lasting = &keeper->session->arena;
    struct known_image *image = map_get(&keeper->images, mapping_path);
    if (image)
        return image;
    image = arena_new(lasting, struct known_image);
    struct elf_file *adapter = programs_open_adapter(mapping_path);
    if (adapter)
        read_bytes(keeper, adapter->bytes, adapter->size, "tscript-adapter", image);
    elf_file_close(adapter);
    map_put(lasting, &keeper->images, arena_text(lasting, mapping_path, strlen(mapping_path)), image);
    return image;
}

/* The process may see another file system than we do. map_files is exact, but needs privilege. */
static const struct known_image *find_image(struct maps_keeper *keeper, struct arena *arena, pid_t pid,
                                            const struct mapping *mapping)
{
    if (programs_is_adapter(mapping->path))
        return find_adapter(keeper, mapping->path);
    struct stat status = {0};
    const char *way =
        arena_printf(arena, "/proc/%d/map_files/%" PRIx64 "-%" PRIx64, pid, mapping->start, mapping->end);
    if (mapping->inode && stat(way, &status) != 0) {
        way = arena_printf(arena, "/proc/%d/root%s", pid, mapping->path);
        if (stat(way, &status) != 0)
            return NULL;
    }
    const char *key = arena_printf(arena, "%lx %lx %lx %lx", status.st_dev, status.st_ino,
                                   status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
    struct known_image *image = map_get(&keeper->images, key);
    if (image)
        return image;
    struct arena *lasting = &keeper->session->arena;
    image = arena_new(lasting, struct known_image);
    if (mapping->inode)
        read_image(keeper, way, mapping->path, image);
    else
        read_vdso(keeper, image);
    /* A process that ends meanwhile takes the way to the file with it. */
    if (!mapping->inode || stat(way, &status) == 0 || image->offset)
        map_put(lasting, &keeper->images, arena_text(lasting, key, strlen(key)), image);
    return image;
}

static uint32_t publish_mapping(struct maps_keeper *keeper, struct user_mapping mapping)
{
    vector_each(known, &keeper->mappings) {
        const struct user_mapping *other = &known->mapping;
        if (other->low == mapping.low && other->image == mapping.image)
            return known->offset;
        if (other->low < mapping.high && mapping.low < other->high && other->tag >= mapping.tag)
            mapping.tag = other->tag < MAPS_LAST_TAG ? other->tag + 1 : MAPS_LAST_TAG;
    }
    const struct region *region = &keeper->session->region;
    uint64_t first = mapping.low >> MAPS_GRANULE_BITS;
    uint64_t count = ((mapping.high - 1) >> MAPS_GRANULE_BITS) - first + 1;
    offset_t offset = region_allocate(region, sizeof mapping + count * sizeof(struct user_link));
    if (!note_room(keeper, offset, "new processes"))
        return 0;
    struct user_mapping *shared = region_place(region, offset);
    struct user_link *links = (struct user_link *)(shared + 1);
    *shared = mapping;
    for (uint64_t i = 0; i < count; i++) {
        uint32_t *bucket = &keeper->shared->buckets[(first + i) % MAPS_BUCKETS];
        links[i] = (struct user_link){(uint32_t)offset, LOAD_ACQUIRE(*bucket)};
        STORE_RELEASE(*bucket, (uint32_t)(offset + sizeof mapping + i * sizeof *links));
    }
    vector_push(&keeper->session->arena, &keeper->mappings,
                (struct known_mapping){mapping, (uint32_t)offset});
    return (uint32_t)offset;
}

static uint32_t place_image(struct maps_keeper *keeper, const struct known_image *image,
                            const struct mapping *mapping)
{
    vector_each(segment, &image->code) {
        /* Setting a breakpoint can split a mapping, so it may start anywhere in the segment. */
        if (!image->offset || mapping->offset < page_start(segment->p_offset) ||
            mapping->offset >= segment->p_offset + segment->p_filesz)
            continue;
        uint64_t bias = mapping->start - mapping->offset + segment->p_offset - segment->p_vaddr;
        return publish_mapping(keeper, (struct user_mapping){bias + image->low, bias + image->high, bias,
                                                             (uint32_t)image->offset, 0});
    }
    return 0;
}

/* The agent's code lies just below the memory that it shares with us. */
static uint32_t place_agent(struct maps_keeper *keeper, const struct mapping *code,
                            const struct mapping *next)
{
    if (!code->is_executable || code->end != next->start ||
        strcmp(next->path, "/memfd:" SHARED_MEMORY_NAME " (deleted)") != 0)
        return 0;
    if (!keeper->agent)
        keeper->agent = user_image_publish_agent(&keeper->session->region);
    return keeper->agent ? publish_mapping(keeper, (struct user_mapping){code->start, code->end, code->start,
                                                                         (uint32_t)keeper->agent, 0})
                         : 0;
}

/* Its own slot, or else a free one, or else one whose process has gone. */
static uint64_t *slot_for(const struct maps_keeper *keeper, pid_t pid)
{
    uint64_t *slots = keeper->shared->processes;
    for (int round = 0; round < 3; round++) {
        for (size_t i = (size_t)pid; i < (size_t)pid + MAPS_PROBES; i++) {
            pid_t owner = (pid_t)(LOAD_ACQUIRE(slots[i % MAPS_PROCESSES]) >> 32);
            if (owner == (round ? 0 : pid) ||
                (round == 2 && owner > 0 && kill(owner, 0) != 0 && errno == ESRCH))
                return &slots[i % MAPS_PROCESSES];
        }
    }
    return &slots[pid % MAPS_PROCESSES];
}

static void publish_layout(struct maps_keeper *keeper, pid_t pid, const struct known_process *process)
{
    const struct region *region = &keeper->session->region;
    size_t size = process->mappings.count * sizeof(uint32_t);
    offset_t offset = region_allocate(region, sizeof(struct user_layout) + size);
    if (!note_room(keeper, offset, "new processes"))
        return;
    struct user_layout *layout = region_place(region, offset);
    layout->count = (uint32_t)process->mappings.count;
    memcpy(layout->mappings, process->mappings.items, size);
    STORE_RELEASE(*slot_for(keeper, pid), (uint64_t)pid << 32 | offset);
}

static struct known_process *process_of(struct maps_keeper *keeper, pid_t pid)
{
    struct arena *arena = &keeper->session->arena;
    char key[16];
    snprintf(key, sizeof key, "%d", pid);
    struct known_process *process = map_get(&keeper->processes, key);
    if (!process) {
        process = arena_new(arena, struct known_process);
        map_put(arena, &keeper->processes, arena_text(arena, key, strlen(key)), process);
    }
    return process;
}

void user_maps_look_at(struct maps_keeper *keeper, pid_t pid)
{
    struct arena arena = {0};
    struct known_process *process = process_of(keeper, pid);
    struct known_process now = {0};
    mapping_list mappings = tracee_mappings(&arena, pid);
    vector_each(mapping, &mappings) {
        bool is_code = mapping->is_executable && (mapping->inode || strcmp(mapping->path, VDSO) == 0);
        const struct known_image *image = is_code ? find_image(keeper, &arena, pid, mapping) : NULL;
        uint32_t offset = image ? place_image(keeper, image, mapping) : 0;
        if (!is_code && mapping != &vector_last(&mappings))
            offset = place_agent(keeper, mapping, mapping + 1);
        if (offset && (!now.mappings.count || vector_last(&now.mappings) != offset))
            vector_push(&arena, &now.mappings, offset);
    }
    size_t size = now.mappings.count * sizeof(uint32_t);
    bool has_changed = size && (now.mappings.count != process->mappings.count ||
                                memcmp(now.mappings.items, process->mappings.items, size) != 0 ||
                                LOAD_ACQUIRE(*slot_for(keeper, pid)) >> 32 != (uint64_t)pid);
    if (has_changed) {
        process->mappings.items = arena_copy(&keeper->session->arena, now.mappings.items, size);
        process->mappings.count = now.mappings.count;
        publish_layout(keeper, pid, process);
    }
    /* Code that is in no file, as from a JIT, would have the process looked at without end. */
    process->next_look = has_changed ? 0 : clock_now() + 100 * MILLISECOND;
    arena_free(&arena);
}

struct maps_keeper *user_maps_start(struct session *session)
{
    offset_t root = session->bundle->user_maps;
    if (!root)
        return NULL;
    struct maps_keeper *keeper = arena_new(&session->arena, struct maps_keeper);
    *keeper = (struct maps_keeper){.session = session, .shared = region_place(&session->region, root)};
    vector_each(pid, &session->options->processes)
        user_maps_look_at(keeper, *pid);
    pid_list everyone = {0};
    if (!run_has_target(session->options) && session->bundle->runtime != RUNTIME_USER)
        everyone = pid_list_of_folder(&session->arena, "/proc");
    /* Our own file is large, and seldom wanted. */
    vector_each(pid, &everyone)
        if (*pid != getpid())
            user_maps_look_at(keeper, *pid);
    return keeper;
}

/* The user runtime has only targets, and a request from one would be about a process of its choosing. */
void user_maps_poll(struct maps_keeper *keeper)
{
    for (size_t i = 0; keeper && keeper->session->bundle->runtime != RUNTIME_USER && i < MAPS_REQUESTS; i++) {
        pid_t pid = (pid_t)LOAD_ACQUIRE(keeper->shared->requests[i]);
        if (pid <= 0 || process_of(keeper, pid)->next_look > clock_now())
            continue;
        STORE_RELEASE(keeper->shared->requests[i], 0);
        user_maps_look_at(keeper, pid);
    }
}

void user_maps_report(const struct maps_keeper *keeper)
{
    static const char *const CAUSES[CUT_KINDS] = {[CUT_AT_LIMIT] =
                                                      "the limit; raise -DMAXBACKTRACE or -DMAXSTRINGLEN",
                                                  [CUT_BY_FAILURE] = "a frame that could not be unwound"};
    for (size_t i = 0; keeper && i < CUT_KINDS; i++) {
        unsigned long long count = LOAD_ACQUIRE(keeper->shared->cuts[i]);
        if (count)
            report_warning("%llu user stacks were truncated at %s", count, CAUSES[i]);
    }
}
