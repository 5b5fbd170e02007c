#include "tools/profile/sampler/sources.h"

#include <fcntl.h>
#include <stdlib.h>

#include "debuginfo/code/source_frames.h"
#include "debuginfo/elf_file.h"
#include "support/system/file.h"

enum {
    MOST_WAITING_FRAMES = 1 << 21,
    MOST_DESCRIPTORS = 256,
};

struct source_file {
    const char *path;
    uint64_t checksum;
    int descriptor; /* which outlasts the process and its view of the files; or -1 */
    bool is_read;
    struct debug_file *debug; /* NULL unless it has DWARF */
    struct source_index *index;
};

struct waiting_stack {
    size_t depth;
    uint64_t count;
};

struct origin *sources_origin(struct sources *sources, pid_t process, const char *path, uint64_t checksum,
                              uint64_t address)
{
    struct arena *arena = &sources->arena;
    struct source_file *file = number_map_obtain(arena, &sources->files, checksum, sizeof *file);
    if (!file->path) {
        *file = (struct source_file){arena_printf(arena, "%s", path), checksum, .descriptor = -1};
        if (sources->all.count < MOST_DESCRIPTORS)
            file->descriptor =
                open(arena_printf(arena, "/proc/%d/root%s", process, path), O_PATH | O_CLOEXEC);
        vector_push(arena, &sources->all, file);
    }
    struct origin *origin = arena_new(arena, struct origin);
    *origin = (struct origin){.file = file, .address = address};
    return origin;
}

/* The file may have been replaced since the process loaded it. */
static void read_file(struct arena *arena, struct source_file *file)
{
    struct problem ignored;
    const char *way =
        file->descriptor < 0 ? file->path : arena_printf(arena, "/proc/self/fd/%d", file->descriptor);
    struct elf_file *code = elf_file_open(way, &ignored);
    bool is_same = code && elf_file_code_checksum(code) == file->checksum;
    elf_file_close(code);
    struct debug_file *debug = is_same ? debug_file_open(arena, file->path, way, true, &ignored) : NULL;
    file->is_read = true;
    file->index = debug ? source_index_of(debug) : NULL;
    if (file->index)
        file->debug = debug;
    else
        debug_file_close(debug);
}

static void find_lines(struct sources *sources, struct profile *profile, const struct place *function,
                       struct origin *origin)
{
    struct arena scratch = {0};
    if (!origin->file->is_read)
        read_file(&sources->arena, origin->file);
    source_frame_list frames = origin->file->index
                                   ? source_frames_at(origin->file->index, &scratch, origin->address)
                                   : (source_frame_list){0};
    vector_each(frame, &frames) {
        const struct place *place =
            frame->name ? profile_place(profile, PLACE_USER, frame->name, function->file) : function;
        vector_push(&sources->arena, &origin->lines,
                    profile_line(profile, place, frame->file ? frame->file : "", frame->line));
    }
    if (!origin->lines.count)
        vector_push(&sources->arena, &origin->lines, function);
    arena_free(&scratch);
}

void sources_flush(struct sources *sources, struct profile *profile)
{
    call_path lines = {0};
    const struct sampled_frame *frame = sources->frames.items;
    vector_each(stack, &sources->stacks) {
        lines.count = 0;
        for (size_t i = 0; i < stack->depth; i++, frame++) {
            if (!frame->origin) {
                vector_push(NULL, &lines, frame->place);
                continue;
            }
            if (!frame->origin->lines.count)
                find_lines(sources, profile, frame->place, frame->origin);
            vector_each(line, &frame->origin->lines)
                vector_push(NULL, &lines, *line);
        }
        if (sources->sink.add)
            sources->sink.add(sources->sink.owner, &lines, stack->count);
        else
            profile_add(profile, &lines, stack->count);
    }
    free((void *)lines.items);
    sources->frames.count = sources->stacks.count = 0;
}

void sources_add(struct sources *sources, struct profile *profile, const sampled_frame_list *frames,
                 uint64_t count)
{
    vector_each(frame, frames)
        vector_push(NULL, &sources->frames, *frame);
    vector_push(NULL, &sources->stacks, (struct waiting_stack){frames->count, count});
    if (sources->frames.count > MOST_WAITING_FRAMES)
        sources_flush(sources, profile);
}

void sources_finish(struct sources *sources, struct profile *profile)
{
    sources_flush(sources, profile);
    vector_each(file, &sources->all) {
        debug_file_close((*file)->debug);
        file_close(&(*file)->descriptor);
    }
    free(sources->frames.items);
    free(sources->stacks.items);
    arena_free(&sources->arena);
    *sources = (struct sources){.sink = sources->sink};
}
