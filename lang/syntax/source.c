#include "lang/syntax/source.h"

#include <string.h>

struct source *source_new(struct arena *arena, const char *name, const char *text, size_t length,
                          enum source_kind kind)
{
    static const char BYTE_ORDER_MARK[] = "\xef\xbb\xbf";
    size_t skip = length >= 3 && memcmp(text, BYTE_ORDER_MARK, 3) == 0 ? 3 : 0;
    struct source *source = arena_new(arena, struct source);
    *source = (struct source){.name = name,
                              .text = text + skip,
                              .length = length - skip,
                              .kind = kind,
                              .arena = arena,
                              .line_starts = arena_new(arena, offset_list)};
    return source;
}

static void find_lines(const struct source *source)
{
    vector_push(source->arena, source->line_starts, 0);
    for (uint32_t i = 0; i < source->length; i++)
        if (source->text[i] == '\n' || (source->text[i] == '\r' && source->text[i + 1] != '\n'))
            vector_push(source->arena, source->line_starts, i + 1);
}

size_t source_count_characters(const char *text, size_t length)
{
    size_t count = 0;
    for (size_t i = 0; i < length; i++)
        count += (text[i] & 0xc0) != 0x80;
    return count;
}

struct position source_position(const struct source *source, uint32_t offset)
{
    if (!source->line_starts->count)
        find_lines(source);
    size_t low = 0;
    for (size_t high = source->line_starts->count; high - low > 1;) {
        size_t middle = (low + high) / 2;
        *(source->line_starts->items[middle] <= offset ? &low : &high) = middle;
    }
    const char *line = source->text + source->line_starts->items[low];
    return (struct position){
        .line = (uint32_t)low + 1,
        .column = (uint32_t)source_count_characters(line, (size_t)(source->text + offset - line)) + 1,
        .line_text = line,
        .line_length = strcspn(line, "\r\n"),
    };
}

struct span span_join(struct span first, struct span last)
{
    if (first.source == last.source && first.from == last.from && last.end > first.end)
        first.end = last.end;
    return first;
}

const struct span *span_in_script(const struct span *span)
{
    while (span && (!span->source || span->source->kind != SOURCE_SCRIPT))
        span = span->from;
    return span;
}

char *span_describe(struct arena *arena, const struct span *span)
{
    struct position position = source_position(span->source, span->start);
    return arena_printf(arena, "%s:%u:%u", span->source->name, position.line, position.column);
}
