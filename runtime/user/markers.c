#include "runtime/user/markers.h"

#include <string.h>

static bool names_file(const struct attachment *attachment, const struct elf_file *file)
{
    struct stat status;
    return !*attachment->file ||
           (stat(attachment->file, &status) == 0 && status.st_dev == file->status.st_dev &&
            status.st_ino == file->status.st_ino);
}

marker_match_list markers_match(struct arena *arena, const struct elf_file *file, const struct bundle *bundle)
{
    marker_match_list matches = {0};
    vector_each(marker, &file->markers) {
        for (size_t i = 0; i < bundle->probes.count; i++) {
            const struct attachment *attachment = &bundle->probes.items[i].attachment;
            if (attachment->kind == PROBE_MARKER &&
                marker_matches(marker, attachment->group, attachment->name) && names_file(attachment, file))
                vector_push(arena, &matches, (struct marker_match){marker, i});
        }
    }
    return matches;
}

void marker_add_names(struct buffer *out, const struct marker *marker)
{
    const char *texts[] = {marker ? marker->name : "", marker ? marker->provider : ""};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        uint64_t length = strlen(texts[i]);
        buffer_append(out, &length, sizeof length);
        memcpy(buffer_extend(out, string_words(length) * sizeof(uint64_t)), texts[i], length);
    }
}
