#include "debuginfo/code/go_table.h"

#include <string.h>

#include "debuginfo/elf_file.h"

#define MAGIC_1_18 UINT32_C(0xfffffff0)
#define MAGIC_1_20 UINT32_C(0xfffffff1)

enum {
    TOP_FRAME = 1,
    WRITES_SP = 2,
    ASSEMBLY = 4,
    WORDS_BEFORE_TEXT = 22, /* in the runtime's `moduledata` */
};

struct header {
    uint32_t magic;
    uint8_t zeros[2], quantum, pointer_size;
    uint64_t function_count, file_count, text;
    uint64_t names, units, files, values, functions;
};

struct index_row {
    uint32_t start, record;
};

/* Its flags follow: from Go 1.20 on after a line's number, and always after one more byte. */
struct record {
    uint32_t start, name, arguments, defer_return, frames, files, lines, data_count, unit;
};

static bool fetch(const struct go_table *table, uint64_t offset, void *into, size_t size)
{
    if (offset > table->size || size > table->size - offset)
        return false;
    memcpy(into, table->bytes + offset, size);
    return true;
}

static const char *text_at(const struct go_table *table, uint64_t offset)
{
    return offset < table->size && memchr(table->bytes + offset, '\0', table->size - offset)
               ? (const char *)table->bytes + offset
               : NULL;
}

static bool read_row(const struct go_table *table, uint64_t number, struct index_row *row)
{
    return fetch(table, table->functions + number * sizeof *row, row, sizeof *row);
}

static const Elf_Data *find_section(Elf *elf, const char *wanted)
{
    Elf_Scn *section = elf_named_section(elf, wanted, &(GElf_Shdr){0});
    const Elf_Data *data = section ? elf_rawdata(section, NULL) : NULL;
    return data && data->d_buf ? data : NULL;
}

/* From Go 1.26 on, only the module's own section says where the code starts. */
static uint64_t text_of_module(Elf *elf)
{
    const Elf_Data *module = find_section(elf, ".go.module");
    uint64_t text = 0;
    if (module && module->d_size > (WORDS_BEFORE_TEXT + 1) * sizeof text)
        memcpy(&text, (const char *)module->d_buf + WORDS_BEFORE_TEXT * sizeof text, sizeof text);
    return text;
}

static struct go_table read_table(Elf *elf, const uint8_t *bytes, uint64_t size)
{
    struct go_table table = {.bytes = bytes, .size = size};
    struct header header;
    struct index_row first;
    uint32_t end;
    if (!fetch(&table, 0, &header, sizeof header) ||
        (header.magic != MAGIC_1_18 && header.magic != MAGIC_1_20) || header.zeros[0] || header.zeros[1] ||
        !header.quantum || header.pointer_size != sizeof(uint64_t) ||
        header.function_count > size / sizeof first || header.names < sizeof header ||
        header.units < header.names || header.files < header.units || header.values < header.files ||
        header.functions < header.values || !fetch(&table, header.functions, &first, sizeof first) ||
        !fetch(&table, header.functions + header.function_count * sizeof first, &end, sizeof end))
        return (struct go_table){0};
    uint64_t text = header.text ? header.text : text_of_module(elf);
    return (struct go_table){text ? bytes : NULL,
                             size,
                             text,
                             text + end,
                             text ? header.function_count : 0,
                             header.names,
                             header.units,
                             header.files,
                             header.values,
                             header.functions,
                             header.quantum,
                             header.magic == MAGIC_1_20};
}

struct go_table go_table_open(Elf *elf)
{
    const Elf_Data *data = find_section(elf, ".gopclntab");
    data = data ? data : find_section(elf, ".data.rel.ro.gopclntab");
    if (data)
        return read_table(elf, data->d_buf, data->d_size);
    /* The system's linker merges the second into other data. */
    data = find_section(elf, ".go.buildinfo") ? find_section(elf, ".data.rel.ro") : NULL;
    struct go_table table = {0};
    for (uint64_t at = 0; data && !table.bytes && at < data->d_size; at += sizeof(uint64_t))
        table = read_table(elf, (const uint8_t *)data->d_buf + at, data->d_size - at);
    return table;
}

bool go_table_function(const struct go_table *table, uint64_t number, struct go_function *function)
{
    struct index_row row;
    struct record record;
    uint32_t end;
    uint8_t flags;
    if (number >= table->count || !read_row(table, number, &row) ||
        !fetch(table, table->functions + (number + 1) * sizeof row, &end, sizeof end) || end < row.start ||
        !fetch(table, table->functions + row.record, &record, sizeof record) ||
        !fetch(table,
               table->functions + row.record + sizeof record + table->has_start_lines * sizeof(uint32_t) + 1,
               &flags, sizeof flags))
        return false;
    *function = (struct go_function){text_at(table, table->names + record.name),
                                     table->text + row.start,
                                     table->text + end,
                                     record.frames,
                                     record.files,
                                     record.lines,
                                     record.unit,
                                     flags & TOP_FRAME,
                                     flags & WRITES_SP,
                                     flags & ASSEMBLY};
    return function->name;
}

uint64_t go_table_start_of(const struct go_table *table, const char *name)
{
    struct go_function function;
    for (uint64_t i = 0; go_table_function(table, i, &function); i++)
        if (strcmp(function.name, name) == 0)
            return function.start;
    return 0;
}

bool go_table_find(const struct go_table *table, uint64_t address, struct go_function *function)
{
    uint64_t low = 0;
    struct index_row row;
    for (uint64_t high = table->count; low < high && read_row(table, (low + high) / 2, &row);) {
        if (table->text + row.start <= address)
            low = (low + high) / 2 + 1;
        else
            high = (low + high) / 2;
    }
    return low && go_table_function(table, low - 1, function) && address < function->end;
}

uint64_t go_function_end(const struct go_table *table, const struct go_function *function)
{
    struct go_values values = go_values_start(table, function, function->frames);
    while (go_values_next(&values))
        continue;
    return values.end;
}

const char *go_table_file(const struct go_table *table, const struct go_function *function, int32_t number)
{
    uint32_t offset;
    bool is_listed =
        number >= 0 && fetch(table, table->units + (function->unit + (uint64_t)number) * sizeof offset,
                             &offset, sizeof offset);
    return is_listed ? text_at(table, table->files + offset) : NULL;
}

struct go_values go_values_start(const struct go_table *table, const struct go_function *function,
                                 uint32_t which)
{
    return (struct go_values){table,           which ? table->values + which : table->size,
                              function->end,   function->start,
                              function->start, -1};
}

static uint32_t read_varint(struct go_values *values)
{
    uint32_t number = 0;
    for (unsigned shift = 0; shift < 32 && values->next < values->table->size; shift += 7) {
        uint8_t byte = values->table->bytes[values->next++];
        number |= (uint32_t)(byte & 0x7f) << shift;
        if (!(byte & 0x80))
            break;
    }
    return number;
}

/* Each stretch has the change of its value, with the sign in the lowest bit, and then its length. */
bool go_values_next(struct go_values *values)
{
    uint32_t change = read_varint(values);
    uint64_t length =
        change || values->end == values->start ? read_varint(values) * values->table->quantum : 0;
    if (!length || length > values->limit - values->end) {
        values->next = values->table->size;
        return false;
    }
    values->value = (int32_t)((uint32_t)values->value + (change >> 1 ^ -(change & 1)));
    values->start = values->end;
    values->end += length;
    return true;
}

struct go_lines go_lines_start(const struct go_table *table, const struct go_function *function)
{
    return (struct go_lines){.function = *function,
                             .files = go_values_start(table, function, function->files),
                             .lines = go_values_start(table, function, function->lines),
                             .end = function->start};
}

bool go_lines_next(struct go_lines *lines)
{
    lines->start = lines->end;
    if ((lines->files.end == lines->start && !go_values_next(&lines->files)) ||
        (lines->lines.end == lines->start && !go_values_next(&lines->lines)))
        return false;
    lines->end = lines->files.end < lines->lines.end ? lines->files.end : lines->lines.end;
    lines->file = go_table_file(lines->files.table, &lines->function, lines->files.value);
    lines->line = lines->lines.value;
    return lines->file;
}
