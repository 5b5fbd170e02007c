#include "debuginfo/operand.h"

#include <stdlib.h>
#include <string.h>

/* Operands are separated by spaces, and have none of their own but after a comma or in square brackets. A
 * colon stands for an empty list. */
static const char *first_operand(const char *text)
{
    text += strspn(text, " ");
    return *text && *text != ':' ? text : NULL;
}

static const char *next_operand(const char *text)
{
    const char *end = text + strcspn(text, " [");
    size_t inside = *end == '[' ? 1 + strcspn(end + 1, "@[]") : 0;
    end += end[inside] == ']' ? inside : 0;
    end += strcspn(end, " ");
    while (*end && end[-1] == ',')
        end += 1 + strcspn(end + 1, " ");
    return first_operand(end);
}

/* The text of operand `number`, or NULL. */
static const char *find_operand(const struct marker *marker, size_t number)
{
    const char *text = first_operand(marker->operands);
    for (; text && number; number--)
        text = next_operand(text);
    return text;
}

size_t marker_operand_count(const struct marker *marker)
{
    if (marker->indirect)
        return marker->indirect->argument_count;
    size_t count = 0;
    for (const char *text = first_operand(marker->operands); text; text = next_operand(text))
        count++;
    return count;
}

static void read_size(const char **text, struct operand *operand)
{
    char *end;
    long size = strtol(*text, &end, 10);
    bool is_float = *end == 'f';
    end += is_float;
    if (*end != '@')
        return;
    *text = end + 1;
    operand->is_signed = size < 0;
    operand->is_float = is_float && (size == 4 || size == -4 || size == 8 || size == -8);
    /* Of a structure passed by value, give the first word. */
    if (size >= -4 && size <= 4 && size != 0 && labs(size) != 3)
        operand->size = (int)labs(size);
}

uint64_t marker_signature(const struct marker *marker)
{
    size_t count = marker_operand_count(marker);
    count = count < MAX_OPERANDS ? count : MAX_OPERANDS;
    uint64_t signature = count;
    for (size_t i = 0; i < count; i++) {
        struct operand operand = {.size = 8};
        const char *text = marker->indirect ? NULL : find_operand(marker, i);
        if (marker->indirect)
            operand.is_float = marker->indirect->items[i].is_float;
        if (text)
            read_size(&text, &operand);
        signature |= (uint64_t)operand.is_float << (SIGNATURE_FLOATS_SHIFT + i) |
                     (uint64_t)operand.size << (i + 1) * SIGNATURE_FIELD_BITS;
    }
    return signature;
}

/* `text` may be NULL. */
static struct operand read_operand(const struct elf_file *file, const char *text)
{
    struct operand operand = {.size = 8, .base = REGISTER_NONE, .index = REGISTER_NONE, .scale = 1};
    if (!text)
        return operand;
    read_size(&text, &operand);
    file->arch->read_operand(file, &text, &operand);
    if (*text && *text != ' ')
        operand.kind = OPERAND_UNREADABLE;
    return operand;
}

struct operand marker_operand(const struct elf_file *file, const struct marker *marker, size_t number)
{
    if (!marker->indirect)
        return read_operand(file, find_operand(marker, number));
    const struct indirect_operand *way = &marker->indirect->items[number];
    struct operand operand = read_operand(file, way->kind ? find_operand(marker, way->pointer) : NULL);
    if (way->kind == INDIRECT_WORD) {
        operand.kind = OPERAND_MEMORY;
        operand.number = way->offset;
        operand.is_float = way->is_float;
    }
    return operand;
}

int64_t operand_extend(const struct operand *operand, int64_t value)
{
    int unused = 64 - 8 * operand->size;
    uint64_t top = (uint64_t)value << unused;
    return operand->is_signed ? (int64_t)top >> unused : (int64_t)(top >> unused);
}

void marker_add_signature(struct buffer *out, const struct marker *marker)
{
    uint64_t signature = marker ? marker_signature(marker) : 0;
    buffer_append(out, &signature, sizeof signature);
}

void marker_add_names(struct buffer *out, const struct marker *marker)
{
    const char *texts[] = {marker ? marker->name : "", marker ? marker->provider : "",
                           marker && marker->point ? marker->point : ""};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        uint64_t length = strlen(texts[i]);
        buffer_append(out, &length, sizeof length);
        memcpy(buffer_extend(out, string_words(length) * sizeof(uint64_t)), texts[i], length);
    }
}
