/* What DTrace prints for `@[KEY..., stack(), ustack()] = count()`, with any of these in any order.
 *
 * A stack starts a new line, and has a line for each frame, innermost first, as MODULE`FUNCTION+0xOFFSET.
 * Other keys are padded with spaces, and share a line with whatever follows them. The count ends the entry.
 */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "support/report.h"
#include "tools/profile/readers/import.h"

enum {
    FRAME_INDENT = 14,
    COUNT_WIDTH = 17,
};

struct reader {
    struct import *import;
    /* The present entry's frames, innermost first. `stack` has those whose side is not known yet. */
    call_path user, kernel, stack;
    call_path whole; /* outermost first, starting with the other keys */
    size_t last_frame;
};

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

static bool is_address(const char *text)
{
    return starts_with(text, "0x") && text[2] && !text[2 + strspn(text + 2, "0123456789abcdefABCDEF")];
}

static bool is_symbol(const char *text)
{
    const char *tick = strchr(text, '`');
    return is_address(text) || (tick && tick[1] && tick < text + strcspn(text, " \t"));
}

static bool is_frame(const char *line)
{
    uint64_t count;
    size_t indent = (size_t)(after_blanks(line) - line);
    bool has_count = read_count(last_word(line), &count);
    return line[indent] && (has_count ? indent == FRAME_INDENT && last_word(line) > line + indent
                                      : is_symbol(line + indent) || indent >= FRAME_INDENT);
}

/* Folded stacks may have DTrace's names too. They have a count, and start at the margin or have several
 * frames. */
bool dtrace_is_line(const char *line)
{
    const char *text = after_blanks(line);
    bool is_indented = text > line;
    bool has_several = strchr(text, ';');
    return is_symbol(text) &&
           (folded_is_line(text) ? is_indented && !has_several : is_indented || !has_several);
}

static bool is_kernel_module(const char *module)
{
    static const char *const NAMES[] = {"kernel", "unix", "genunix", "mach_kernel", "vmlinux"};
    for (size_t i = 0; i < COUNT_OF(NAMES); i++)
        if (strcmp(module, NAMES[i]) == 0)
            return true;
    const char *dot = strrchr(module, '.');
    return dot && strcmp(dot, ".ko") == 0;
}

static void add_frame(struct reader *reader, const char *text)
{
    char *copy = arena_text(NULL, text, strlen(text));
    char *name = copy;
    const char *module = strchr(name, '`') ? strsep(&name, "`") : "";
    char *offset = strrchr(name, '+');
    if (offset && offset > name && is_address(offset + 1))
        *offset = '\0';
    bool is_kernel = is_kernel_module(module) || (is_address(name) && strtoull(name, NULL, 16) > INT64_MAX);
    struct profile *profile = reader->import->profile;
    vector_push(profile->arena, &reader->stack,
                profile_place(profile, is_kernel ? PLACE_KERNEL : PLACE_USER, name, module));
    free(copy);
}

/* One frame that is known to be the kernel's tells where a whole stack belongs. */
static void end_stack(struct reader *reader)
{
    call_path *side = &reader->user;
    vector_each(frame, &reader->stack)
        side = (*frame)->kind == PLACE_KERNEL ? &reader->kernel : side;
    vector_each(frame, &reader->stack)
        vector_push(reader->import->profile->arena, side, *frame);
    reader->stack.count = 0;
}

/* Keys are two or more spaces apart. One from func() or ufunc() is a stack of one frame. */
static void add_keys(struct reader *reader, const char *text, const char *end)
{
    struct profile *profile = reader->import->profile;
    while ((text = after_blanks(text)) < end) {
        const char *gap = strstr(text, "  ");
        size_t length = (size_t)((gap && gap < end ? gap : end) - text);
        char *key = arena_text(NULL, text, length - (isblank((unsigned char)text[length - 1]) != 0));
        if (is_symbol(key))
            add_frame(reader, key);
        else
            vector_push(profile->arena, &reader->whole, profile_place(profile, PLACE_LABEL, key, ""));
        end_stack(reader);
        free(key);
        text += length;
    }
}

static void take_side(struct reader *reader, call_path *side, enum shortfall cut, uint64_t count)
{
    struct profile *profile = reader->import->profile;
    if (reader->import->depth && side->count >= reader->import->depth)
        vector_push(profile->arena, &reader->whole, profile_note_cut(profile, cut, count));
    while (side->count)
        vector_push(profile->arena, &reader->whole, side->items[--side->count]);
}

static bool end_entry(struct reader *reader, size_t line, uint64_t count)
{
    take_side(reader, &reader->user, SHORT_DEEP_USER, count);
    take_side(reader, &reader->kernel, SHORT_DEEP_KERNEL, count);
    bool ok = import_add(reader->import, line, &reader->whole, count);
    reader->whole.count = 0;
    return ok;
}

/* "dtrace: 12 aggregation drops on CPU 0", or an error that ended one firing of the probe. */
const char *dtrace_read_message(struct profile *profile, const char *line)
{
    if (!starts_with(line, "dtrace: "))
        return NULL;
    const char *text = line + strlen("dtrace: ");
    char *rest;
    uint64_t count = strtoull(text, &rest, 10);
    if (rest > text && strstr(rest, " drop") && count <= PROFILE_MOST_SAMPLES)
        profile->shortfalls[SHORT_LOST] += count;
    profile->shortfalls[SHORT_LOST] += starts_with(text, "error on enabled probe");
    return text;
}

/* Without -q, DTrace prints a heading, and then the CPU, id and FUNCTION:NAME of each probe that prints. */
static bool is_probe_line(const char *text)
{
    const char *id = after_blanks(text + strspn(text, "0123456789"));
    const char *name = after_blanks(id + strspn(id, "0123456789"));
    return (starts_with(text, "CPU ") && strstr(text, " FUNCTION:NAME")) ||
           (id > text && name > id && strcspn(name, ":") < strcspn(name, " "));
}

/* A number can also be a key, such as a pid. That is narrower than a count, or has a stack right below. */
static bool ends_with_count(const struct reader *reader, size_t line, uint64_t *count)
{
    const text_list *lines = &reader->import->lines;
    const char *text = lines->items[line];
    const char *next = line + 1 < lines->count ? lines->items[line + 1] : "";
    if (!read_count(last_word(text), count))
        return false;
    if (reader->user.count || reader->kernel.count)
        return true;
    return !is_frame(next) && last_word(text) + strlen(last_word(text)) - text >= COUNT_WIDTH &&
           (strlen(last_word(text)) >= COUNT_WIDTH - 8 || starts_with(last_word(text) - 8, "        "));
}

static bool read_line(struct reader *reader, size_t number)
{
    struct import *import = reader->import;
    const char *line = import->lines.items[number];
    line += starts_with(line, "^C") ? 2 : 0;
    const char *text = after_blanks(line);
    uint64_t count;
    if (dtrace_read_message(import->profile, text))
        return true;
    if (is_frame(line)) {
        add_frame(reader, text);
        reader->last_frame = number;
        return true;
    }
    end_stack(reader);
    bool has_frames = reader->user.count || reader->kernel.count;
    if (!*text || is_probe_line(text))
        return true;
    if (strstr(text, "- Distribution -"))
        return import_fail(import, number, "this is a histogram, and a profile needs count() or sum()");
    if (has_frames && !read_count(text, &count) && !text[strspn(text, "0123456789-+.,' ")] &&
        !strstr(text, "  "))
        return import_fail(import, number, "a count must be a whole number, in plain digits");
    if (text == line && !(has_frames && read_count(text, &count))) {
        import_skip(import, number);
        return true;
    }
    bool has_count = ends_with_count(reader, number, &count);
    add_keys(reader, text, has_count ? last_word(text) : text + strlen(text));
    return !has_count || end_entry(reader, number, count);
}

bool dtrace_read(struct import *import)
{
    struct reader reader = {.import = import};
    for (size_t i = 0; i < import->lines.count; i++)
        if (!read_line(&reader, i))
            return false;
    if (reader.stack.count || reader.user.count || reader.kernel.count)
        report_warning("%s:%zu: the last stack has no count, so the file may be cut short; DTrace prints the "
                       "hottest stacks last",
                       import->name, reader.last_frame + 1);
    return true;
}
