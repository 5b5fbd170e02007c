#include "runtime/maps/user_maps.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

#include "abi/user_maps.h"
#include "runtime/maps/user_images.h"
#include "runtime/programs/frames.h"
#include "runtime/programs/programs.h"
#include "runtime/shared_memory.h"
#include "support/map.h"
#include "support/report.h"
#include "support/system/clock.h"
#include "support/system/file.h"
#include "support/system/interrupt.h"
#include "support/system/page.h"
#include "support/system/thread.h"

#define REQUEST_POLL (10 * MILLISECOND)
#define CONTROLLER_PATIENCE (2 * SECOND)

static const char VDSO[] = "[vdso]";

/* Targets can write to the region, so the keeper has its own record of what it has published. */
struct known_image {
    offset_t offset; /* 0 if it could not be published */
    uint64_t low, high;
    VECTOR(GElf_Phdr) code;

    /* Until it has been read: */
    struct elf_file *file;
    int descriptor; /* which outlasts the process that led to the file */
    const char *path;
};

struct known_mapping {
    struct user_mapping mapping;
    uint32_t offset;
    const struct known_image *image; /* NULL for the agent */
};

typedef VECTOR(const struct known_mapping *) known_mapping_list;

struct known_process {
    known_mapping_list mappings; /* by address. Forks share the items, so those never change. */
    offset_t layout;
    int64_t next_look;
};

struct maps_keeper {
    const struct bundle *bundle;
    const struct region *region;
    struct user_maps *shared;
    bool has_reader;

    pthread_mutex_t lock; /* of the rest */
    pthread_cond_t has_work;
    struct arena arena;
    struct map images, processes;
    known_mapping_list buckets[MAPS_BUCKETS]; /* as the shared ones */
    VECTOR(struct known_image *) queue;
    size_t read_count; /* of that queue */
    int64_t patience;
    offset_t agent;         /* its image, or 0 */
    offset_t script_frames; /* or 0 */
    const char *warning;
    bool has_warned;
};

static bool note_room(struct maps_keeper *keeper, bool has_room, const char *path)
{
    if (!has_room && !keeper->has_warned)
        keeper->warning = arena_printf(
            &keeper->arena,
            "the script's memory has no room for the symbols and unwinding rules of %s; raise --memory",
            path);
    keeper->has_warned |= !has_room;
    return has_room;
}

/* ---- Images ---- */

static void copy_constants(const struct maps_keeper *keeper, const struct known_image *image,
                           struct ruby_layout *layout)
{
    size_t available;
    const uint8_t *bytes = elf_file_bytes_at(image->file, image->low + layout->constants, &available);
    if (!bytes || keeper->bundle->maps_runtime == RUNTIME_USER)
        return;
    layout->constants_copy = (uint32_t)region_allocate(keeper->region, layout->constants_size);
    if (layout->constants_copy)
        memcpy(region_place(keeper->region, layout->constants_copy), bytes, layout->constants_size);
}

/* This is quick, so a process's script frames are known before its native ones. */
static void publish_interpreter(struct maps_keeper *keeper, const struct known_image *image)
{
    struct interpreter_layout layout = {0};
    bool is_known = python_frames_describe(image->file, image->low, &layout) ||
                    ruby_frames_describe(image->file, image->low, &layout);
    if (!is_known && layout.kind)
        keeper->warning = arena_printf(
            &keeper->arena, "%s has only native frames, as tscript reads those of %s", image->path,
            layout.kind == FRAME_RUBY ? "the usual builds of Ruby 2.7 to 4.0"
                                      : "Python 3.9 to 3.15, in builds with the global lock");
    if (!is_known)
        return;
    if (!keeper->script_frames)
        keeper->script_frames = region_allocate(keeper->region, sizeof(struct script_frames));
    offset_t offset = keeper->script_frames ? region_allocate(keeper->region, sizeof layout) : 0;
    if (!note_room(keeper, offset, image->path))
        return;
    if (layout.kind == FRAME_RUBY)
        copy_constants(keeper, image, &layout.ruby);
    *(struct interpreter_layout *)region_place(keeper->region, offset) = layout;
    STORE_RELEASE(keeper->shared->script_frames, (uint32_t)keeper->script_frames);
    STORE_RELEASE(((struct user_image *)region_place(keeper->region, image->offset))->interpreter,
                  (uint32_t)offset);
}

/* Gives up the lock meanwhile. */
static void read_next(struct maps_keeper *keeper)
{
    struct known_image *image = keeper->queue.items[keeper->read_count];
    struct user_image *shared = region_place(keeper->region, image->offset);
    pthread_mutex_unlock(&keeper->lock);
    bool fits = user_image_fill(keeper->region, image->offset, image->file, image->path, image->low,
                                keeper->bundle->needs);
    STORE_RELEASE(shared->is_unread, false);
    elf_file_close(image->file);
    pthread_mutex_lock(&keeper->lock);
    image->file = NULL;
    file_close(&image->descriptor);
    note_room(keeper, fits, image->path);
    keeper->read_count++;
    STORE_RELEASE(keeper->shared->unread, keeper->queue.count - keeper->read_count);
}

static void take_segments(struct maps_keeper *keeper, const struct elf_file *file, struct known_image *image)
{
    image->low = UINT64_MAX;
    vector_each(segment, &file->segments) {
        if (segment->p_type != PT_LOAD)
            continue;
        image->low = segment->p_vaddr < image->low ? segment->p_vaddr : image->low;
        image->high = segment->p_vaddr + segment->p_memsz;
        if (segment->p_flags & PF_X)
            vector_push(&keeper->arena, &image->code, *segment);
    }
}

static void publish_code(const struct maps_keeper *keeper, const struct known_image *image,
                         const struct stat *status)
{
    uint32_t *bucket = &keeper->shared->files[status->st_ino % MAPS_FILES];
    vector_each(segment, &image->code) {
        offset_t offset = region_allocate(keeper->region, sizeof(struct user_code));
        if (!offset)
            return;
        uint64_t bias = segment->p_offset - segment->p_vaddr;
        *(struct user_code *)region_place(keeper->region, offset) =
            (struct user_code){status->st_ino,
                               (uint64_t)status->st_size,
                               page_start(segment->p_offset),
                               segment->p_offset + segment->p_filesz,
                               {bias + image->low, bias + image->high, bias, (uint32_t)image->offset, 0},
                               LOAD_ACQUIRE(*bucket)};
        STORE_RELEASE(*bucket, (uint32_t)offset);
    }
}

/* Takes the descriptor, which may be negative. */
static const struct known_image *add_image(struct maps_keeper *keeper, const char *key, int descriptor,
                                           const char *path)
{
    struct arena *arena = &keeper->arena;
    struct known_image *image = arena_new(arena, struct known_image);
    map_put(arena, &keeper->images, arena_printf(arena, "%s", key), image);
    struct problem ignored;
    struct elf_file *file = elf_file_open(arena_printf(arena, "/proc/self/fd/%d", descriptor), &ignored);
    if (file)
        take_segments(keeper, file, image);
    if (image->low < image->high && image->high - image->low <= UINT32_MAX) {
        image->offset = user_image_reserve(keeper->region, path);
        note_room(keeper, image->offset, path);
    }
    if (!file || !image->offset) {
        elf_file_close(file);
        file_close(&descriptor);
        return image;
    }
    if (keeper->region->header->mappings.page_size)
        publish_code(keeper, image, &file->status);
    image->file = file;
    image->descriptor = descriptor;
    image->path = arena_printf(arena, "%s", path);
    ((struct user_image *)region_place(keeper->region, image->offset))->awaited_until =
        clock_steady() + keeper->patience;
    if (keeper->bundle->needs & NEEDS_SCRIPT_FRAMES)
        publish_interpreter(keeper, image);
    vector_push(arena, &keeper->queue, image);
    STORE_RELEASE(keeper->shared->unread, keeper->queue.count - keeper->read_count);
    if (keeper->has_reader)
        pthread_cond_signal(&keeper->has_work);
    else
        read_next(keeper);
    return image;
}

static int file_with(const void *bytes, size_t size)
{
    int copy = memfd_create("image", MFD_CLOEXEC);
    if (copy >= 0 && !file_write_descriptor(copy, bytes, size))
        file_close(&copy);
    return copy;
}

/* Every 64-bit process has the same one as tscript. */
static const struct known_image *find_vdso(struct maps_keeper *keeper)
{
    const struct known_image *image = map_get(&keeper->images, VDSO);
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
    if (image || !header)
        return image;
    return add_image(keeper, VDSO,
                     file_with(header, header->e_shoff + (size_t)header->e_shnum * header->e_shentsize),
                     VDSO);
}

static const struct known_image *find_adapter(struct maps_keeper *keeper, const char *mapping_path)
{
    const struct known_image *image = map_get(&keeper->images, mapping_path);
    if (image)
        return image;
    struct elf_file *adapter = programs_open_adapter(mapping_path);
    int copy = adapter ? file_with(adapter->bytes, adapter->size) : -1;
    elf_file_close(adapter);
    image = add_image(keeper, mapping_path, copy, "tscript-adapter");
    if (image->offset)
        ((struct user_image *)region_place(keeper->region, image->offset))->is_adapter = true;
    return image;
}

/* NULL unless `way` leads to a file, and to that inode if it is not 0. */
static const struct known_image *find_file(struct maps_keeper *keeper, const char *way, const char *path,
                                           uint64_t inode)
{
    struct stat status;
    if (stat(way, &status) != 0 || !S_ISREG(status.st_mode) || (inode && inode != status.st_ino))
        return NULL;
    char key[4 * sizeof "0123456789abcdef"];
    snprintf(key, sizeof key, "%lx %lx %lx %lx", status.st_dev, status.st_ino, status.st_mtim.tv_sec,
             status.st_mtim.tv_nsec);
    const struct known_image *image = map_get(&keeper->images, key);
    int descriptor = image ? -1 : open(way, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    return descriptor < 0 ? image : add_image(keeper, key, descriptor, path);
}

/* The process may end at any moment, and only the plain path is then left. */
static const struct known_image *find_image(struct maps_keeper *keeper, pid_t pid,
                                            const struct mapping *mapping)
{
    if (!mapping->is_executable || !mapping->inode)
        return mapping->is_executable && strcmp(mapping->path, VDSO) == 0 ? find_vdso(keeper) : NULL;
    if (programs_is_adapter(mapping->path))
        return find_adapter(keeper, mapping->path);
    struct arena arena = {0};
    const char *way = mapping_way_to_file(&arena, pid, mapping);
    const struct known_image *image = way ? find_file(keeper, way, mapping->path, 0) : NULL;
    arena_free(&arena);
    return image ? image : find_file(keeper, mapping->path, mapping->path, mapping->inode);
}

/* ---- Mappings ---- */

static bool overlap(const struct user_mapping *a, const struct user_mapping *b)
{
    return a->low < b->high && b->low < a->high;
}

static const struct known_mapping *
publish_mapping(struct maps_keeper *keeper, const struct known_image *image, struct user_mapping mapping)
{
    uint64_t first = mapping.low >> MAPS_GRANULE_BITS;
    uint64_t count = ((mapping.high - 1) >> MAPS_GRANULE_BITS) - first + 1;
    for (uint64_t i = 0; i < count; i++) {
        vector_each(known, &keeper->buckets[(first + i) % MAPS_BUCKETS]) {
            const struct user_mapping *other = &(*known)->mapping;
            if (other->low == mapping.low && other->image == mapping.image)
                return *known;
            if (overlap(other, &mapping) && other->tag >= mapping.tag)
                mapping.tag = other->tag < MAPS_LAST_TAG ? other->tag + 1 : MAPS_LAST_TAG;
        }
    }
    offset_t offset = region_allocate(keeper->region, sizeof mapping + count * sizeof(struct user_link));
    if (!note_room(keeper, offset, "new processes"))
        return NULL;
    struct known_mapping *known = arena_new(&keeper->arena, struct known_mapping);
    *known = (struct known_mapping){mapping, (uint32_t)offset, image};
    struct user_mapping *shared = region_place(keeper->region, offset);
    struct user_link *links = (struct user_link *)(shared + 1);
    *shared = mapping;
    for (uint64_t i = 0; i < count; i++) {
        uint32_t *bucket = &keeper->shared->buckets[(first + i) % MAPS_BUCKETS];
        links[i] = (struct user_link){(uint32_t)offset, LOAD_ACQUIRE(*bucket)};
        STORE_RELEASE(*bucket, (uint32_t)(offset + sizeof mapping + i * sizeof *links));
        vector_push(&keeper->arena, &keeper->buckets[(first + i) % MAPS_BUCKETS], known);
    }
    return known;
}

static const struct known_mapping *place_image(struct maps_keeper *keeper, pid_t pid,
                                               const struct mapping *mapping)
{
    const struct known_image *image = find_image(keeper, pid, mapping);
    if (!image || !image->offset)
        return NULL;
    vector_each(segment, &image->code) {
        /* Setting a breakpoint can split a mapping, so it may start anywhere in the segment. */
        if (mapping->offset < page_start(segment->p_offset) ||
            mapping->offset >= segment->p_offset + segment->p_filesz)
            continue;
        uint64_t bias = mapping->start - mapping->offset + segment->p_offset - segment->p_vaddr;
        return publish_mapping(
            keeper, image,
            (struct user_mapping){bias + image->low, bias + image->high, bias, (uint32_t)image->offset, 0});
    }
    return NULL;
}

/* The agent's code lies just below the memory that it shares with us. */
static const struct known_mapping *place_agent(struct maps_keeper *keeper, const struct mapping *code,
                                               const struct mapping *next)
{
    if (!code->is_executable || code->end != next->start ||
        (strcmp(next->path, "/memfd:" SHARED_MEMORY_NAME " (deleted)") != 0 &&
         !(keeper->bundle->needs & NEEDS_PROGRAMS_REGION && strcmp(next->path, KERNELS_MEMORY_NAME) == 0)))
        return NULL;
    if (!keeper->agent)
        keeper->agent = user_image_publish_agent(keeper->region);
    return keeper->agent ? publish_mapping(keeper, NULL,
                                           (struct user_mapping){code->start, code->end, code->start,
                                                                 (uint32_t)keeper->agent, 0})
                         : NULL;
}

/* ---- Processes ---- */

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

static struct known_process *process_of(struct maps_keeper *keeper, pid_t pid)
{
    char key[16];
    snprintf(key, sizeof key, "%d", pid);
    struct known_process *process = map_get(&keeper->processes, key);
    if (!process) {
        process = arena_new(&keeper->arena, struct known_process);
        map_put(&keeper->arena, &keeper->processes, arena_text(&keeper->arena, key, strlen(key)), process);
    }
    return process;
}

static void show_layout(const struct maps_keeper *keeper, pid_t pid, offset_t layout)
{
    if (layout)
        STORE_RELEASE(*slot_for(keeper, pid), (uint64_t)pid << 32 | layout);
}

/* Returns whether the mappings are new. */
static bool publish_layout(struct maps_keeper *keeper, pid_t pid, const known_mapping_list *mappings)
{
    struct known_process *process = process_of(keeper, pid);
    size_t size = mappings->count * sizeof(const struct known_mapping *);
    if (mappings->count == process->mappings.count &&
        (!size || memcmp((const void *)mappings->items, (const void *)process->mappings.items, size) == 0)) {
        show_layout(keeper, pid, process->layout);
        return false;
    }
    offset_t offset =
        region_allocate(keeper->region, sizeof(struct user_layout) + mappings->count * sizeof(uint32_t));
    if (!note_room(keeper, offset, "new processes"))
        return false;
    struct user_layout *layout = region_place(keeper->region, offset);
    layout->count = (uint32_t)mappings->count;
    for (size_t i = 0; i < mappings->count; i++)
        layout->mappings[i] = mappings->items[i]->offset;
    *process = (struct known_process){.mappings.count = mappings->count, .layout = offset};
    if (size)
        process->mappings.items =
            (const struct known_mapping **)arena_copy(&keeper->arena, (const void *)mappings->items, size);
    show_layout(keeper, pid, offset);
    return true;
}

static void look_at(struct maps_keeper *keeper, pid_t pid)
{
    struct arena arena = {0};
    known_mapping_list now = {0};
    pid_t live = pid;
    mapping_list mappings = mappings_read(&arena, live);
    if (!mappings.count)
        mappings = mappings_read(&arena, live = process_live_thread(pid));
    vector_each(mapping, &mappings) {
        const struct known_mapping *known = place_image(keeper, live, mapping);
        if (!known && !mapping->inode && mapping != &vector_last(&mappings))
            known = place_agent(keeper, mapping, mapping + 1);
        if (known && (!now.count || vector_last(&now) != known))
            vector_push(&arena, &now, known);
    }
    /* Code that is in no file, as from a JIT, would have the process looked at without end. */
    if (!now.count || !publish_layout(keeper, pid, &now))
        process_of(keeper, pid)->next_look = clock_now() + 100 * MILLISECOND;
    arena_free(&arena);
}

void user_maps_look_at(struct maps_keeper *keeper, pid_t pid)
{
    pthread_mutex_lock(&keeper->lock);
    look_at(keeper, pid);
    pthread_mutex_unlock(&keeper->lock);
}

void user_maps_expect(struct maps_keeper *keeper, const char *path)
{
    pthread_mutex_lock(&keeper->lock);
    find_vdso(keeper);
    find_file(keeper, path, path, 0);
    pthread_mutex_unlock(&keeper->lock);
}

void user_maps_note_launcher(struct maps_keeper *keeper, pid_t pid)
{
    pthread_mutex_lock(&keeper->lock);
    process_of(keeper, pid)->next_look = INT64_MAX;
    pthread_mutex_unlock(&keeper->lock);
}

void user_maps_note_fork(struct maps_keeper *keeper, pid_t parent, pid_t child)
{
    pthread_mutex_lock(&keeper->lock);
    struct known_process *process = process_of(keeper, child);
    *process = *process_of(keeper, parent);
    show_layout(keeper, child, process->layout);
    pthread_mutex_unlock(&keeper->lock);
}

void user_maps_note_exec(struct maps_keeper *keeper, pid_t pid)
{
    pthread_mutex_lock(&keeper->lock);
    publish_layout(keeper, pid, &(known_mapping_list){0});
    process_of(keeper, pid)->next_look = 0;
    pthread_mutex_unlock(&keeper->lock);
}

/* The kernel does not report unmapping, so a file stays until another takes its place. */
void user_maps_note_mapping(struct maps_keeper *keeper, pid_t pid, const struct mapping *mapping)
{
    pthread_mutex_lock(&keeper->lock);
    const struct known_mapping *added = place_image(keeper, pid, mapping);
    if (added) {
        const known_mapping_list *before = &process_of(keeper, pid)->mappings;
        known_mapping_list now = {0};
        vector_each(known, before)
            if ((*known)->mapping.high <= added->mapping.low)
                vector_push(NULL, &now, *known);
        vector_push(NULL, &now, added);
        vector_each(known, before)
            if ((*known)->mapping.low >= added->mapping.high)
                vector_push(NULL, &now, *known);
        publish_layout(keeper, pid, &now);
        free((void *)now.items);
    }
    pthread_mutex_unlock(&keeper->lock);
}

void user_maps_end_round(struct maps_keeper *keeper)
{
    FETCH_AND_ADD(keeper->shared->rounds, 1);
}

/* A request from a handler inside a target would be about a process of the target's choosing. */
static void serve_requests(struct maps_keeper *keeper)
{
    bool is_trusted = keeper->bundle->maps_runtime != RUNTIME_USER || !bundle_has_events(keeper->bundle);
    for (size_t i = 0; is_trusted && i < MAPS_REQUESTS; i++) {
        pid_t pid = (pid_t)LOAD_ACQUIRE(keeper->shared->requests[i]);
        if (pid <= 0 || process_of(keeper, pid)->next_look > clock_now())
            continue;
        STORE_RELEASE(keeper->shared->requests[i], 0);
        look_at(keeper, pid);
    }
}

void user_maps_poll(struct maps_keeper *keeper)
{
    if (!keeper)
        return;
    pthread_mutex_lock(&keeper->lock);
    serve_requests(keeper);
    pthread_mutex_unlock(&keeper->lock);
}

/* ---- The keeper ---- */

struct maps_keeper *user_maps_start(const struct bundle *bundle, const struct region *region)
{
    if (!bundle->user_maps)
        return NULL;
    struct maps_keeper *keeper = arena_new(NULL, struct maps_keeper);
    keeper->bundle = bundle;
    keeper->region = region;
    keeper->shared = region_place(region, bundle->user_maps);
    pthread_mutex_init(&keeper->lock, NULL);
    pthread_cond_init(&keeper->has_work, NULL);
    return keeper;
}

void user_maps_stop(struct maps_keeper *keeper)
{
    if (keeper)
        arena_free(&keeper->arena);
    free(keeper);
}

static void *keep_reading(void *argument)
{
    struct maps_keeper *keeper = argument;
    thread_ask_priority(PRIORITY_HIGH);
    pthread_mutex_lock(&keeper->lock);
    for (;;) {
        if (keeper->read_count < keeper->queue.count) {
            read_next(keeper);
            continue;
        }
        struct timespec deadline =
            clock_span(clock_now() + (keeper->bundle->maps_runtime == RUNTIME_USER ? SECOND : REQUEST_POLL));
        if (pthread_cond_clockwait(&keeper->has_work, &keeper->lock, CLOCK_MONOTONIC, &deadline) == ETIMEDOUT)
            serve_requests(keeper);
    }
    return NULL;
}

void user_maps_work_in_background(struct maps_keeper *keeper)
{
    pthread_t reader;
    keeper->has_reader = thread_start(&reader, keep_reading, keeper);
}

void user_maps_allow_waits(struct maps_keeper *keeper, int64_t nanoseconds)
{
    pthread_mutex_lock(&keeper->lock);
    keeper->patience = nanoseconds;
    STORE_RELEASE(keeper->shared->patience, (uint64_t)nanoseconds);
    pthread_mutex_unlock(&keeper->lock);
}

bool user_maps_are_read(struct maps_keeper *keeper, pid_t pid)
{
    pthread_mutex_lock(&keeper->lock);
    bool all = pid || keeper->read_count == keeper->queue.count;
    vector_each(known, &process_of(keeper, pid)->mappings)
        all &= !(*known)->image || !(*known)->image->file;
    pthread_mutex_unlock(&keeper->lock);
    return all;
}

const char *user_maps_take_warning(struct maps_keeper *keeper)
{
    if (!keeper)
        return NULL;
    pthread_mutex_lock(&keeper->lock);
    const char *warning = keeper->warning;
    keeper->warning = NULL;
    pthread_mutex_unlock(&keeper->lock);
    return warning;
}

void user_maps_await(const struct bundle *bundle, const struct region *region)
{
    const struct user_maps *shared = region_place(region, bundle->user_maps);
    for (int64_t end = clock_now() + CONTROLLER_PATIENCE;
         bundle->user_maps && LOAD_ACQUIRE(shared->unread) && clock_now() < end && !interrupt_has_come();)
        clock_sleep(MILLISECOND);
}

void user_maps_report(const struct bundle *bundle, const struct region *region)
{
    static const char *const CAUSES[CUT_KINDS] = {[CUT_AT_LIMIT] =
                                                      "the limit; raise -DMAXBACKTRACE or -DMAXSTRINGLEN",
                                                  [CUT_BY_FAILURE] = "a frame that could not be unwound"};
    const struct user_maps *shared = region_place(region, bundle->user_maps);
    for (size_t i = 0; bundle->user_maps && i < CUT_KINDS; i++) {
        unsigned long long count = LOAD_ACQUIRE(shared->cuts[i]);
        if (count)
            report_warning("%llu user stacks were truncated at %s", count, CAUSES[i]);
    }
}
