/* The formats are those of the Linux Standard Base ("Exception Frames") and the Itanium C++ ABI. libdw reads
 * the unwinding rules, but gives neither a function's bounds nor its exception table. */
#include "debuginfo/code/frames.h"

#include <dwarf.h>
#include <stdlib.h>
#include <string.h>

struct cursor {
    const struct elf_file *file;
    uint64_t address;
    bool failed;
};

static uint64_t read_unsigned(struct cursor *cursor, size_t size)
{
    size_t available;
    const uint8_t *bytes = elf_file_bytes_at(cursor->file, cursor->address, &available);
    uint64_t value = 0;
    cursor->failed |= !bytes || available < size;
    if (bytes && !cursor->failed)
        memcpy(&value, bytes, size);
    cursor->address += size;
    return value;
}

static uint64_t read_leb128(struct cursor *cursor, bool is_signed)
{
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
        uint64_t byte = read_unsigned(cursor, 1);
        value |= (byte & 0x7f) << shift;
        if (!(byte & 0x80))
            return is_signed && byte & 0x40 && shift < 57 ? value | UINT64_MAX << (shift + 7) : value;
    }
    cursor->failed = true;
    return 0;
}

static uint64_t read_encoded(struct cursor *cursor, uint64_t encoding)
{
    uint64_t place = cursor->address;
    uint64_t value;
    switch (encoding & 0x0f) {
    case DW_EH_PE_uleb128:
    case DW_EH_PE_sleb128:
        value = read_leb128(cursor, encoding & DW_EH_PE_signed);
        break;
    case DW_EH_PE_udata2:
        value = read_unsigned(cursor, 2);
        break;
    case DW_EH_PE_sdata2:
        value = (uint64_t)(int16_t)read_unsigned(cursor, 2);
        break;
    case DW_EH_PE_udata4:
        value = read_unsigned(cursor, 4);
        break;
    case DW_EH_PE_sdata4:
        value = (uint64_t)(int32_t)read_unsigned(cursor, 4);
        break;
    default:
        value = read_unsigned(cursor, 8);
    }
    return value && (encoding & 0x70) == DW_EH_PE_pcrel ? place + value : value;
}

struct encodings {
    uint64_t address, exception_table;
};

static struct encodings read_common_entry(struct cursor *cursor)
{
    struct encodings encodings = {DW_EH_PE_absptr, DW_EH_PE_omit};
    char letters[8] = {0};
    cursor->address += 8;
    read_unsigned(cursor, 1); /* version */
    for (size_t i = 0; i < sizeof letters - 1 && (i == 0 || letters[i - 1]); i++)
        letters[i] = (char)read_unsigned(cursor, 1);
    if (letters[0] != 'z')
        return encodings;
    read_leb128(cursor, false); /* code alignment */
    read_leb128(cursor, true);  /* data alignment */
    read_leb128(cursor, false); /* return address column, which is below 128 */
    read_leb128(cursor, false); /* size of what follows */
    for (const char *letter = letters + 1; *letter; letter++) {
        if (*letter == 'R')
            encodings.address = read_unsigned(cursor, 1);
        else if (*letter == 'L')
            encodings.exception_table = read_unsigned(cursor, 1);
        else if (*letter == 'P')
            read_encoded(cursor, read_unsigned(cursor, 1));
    }
    return encodings;
}

static bool read_frame(const struct elf_file *file, uint64_t entry, struct frame *frame)
{
    struct cursor cursor = {file, entry + 4, false};
    uint64_t back = read_unsigned(&cursor, 4);
    if (!back)
        return false;
    struct cursor common = {file, entry + 4 - back, false};
    struct encodings encodings = read_common_entry(&common);
    *frame = (struct frame){.start = read_encoded(&cursor, encodings.address)};
    frame->end = frame->start + read_encoded(&cursor, encodings.address & 0x0f);
    if (encodings.exception_table != DW_EH_PE_omit && read_leb128(&cursor, false))
        frame->exception_table = read_encoded(&cursor, encodings.exception_table);
    return !cursor.failed && !common.failed;
}

static bool covers(const struct frame *frame, uint64_t address)
{
    return address >= frame->start && address < frame->end;
}

static bool search_index(const struct elf_file *file, uint64_t index, uint64_t address, struct frame *frame)
{
    struct cursor cursor = {file, index + 1, false};
    uint64_t pointer_encoding = read_unsigned(&cursor, 1);
    uint64_t count_encoding = read_unsigned(&cursor, 1);
    if (read_unsigned(&cursor, 1) != (DW_EH_PE_datarel | DW_EH_PE_sdata4))
        return false;
    read_encoded(&cursor, pointer_encoding);
    uint64_t high = read_encoded(&cursor, count_encoding);
    uint64_t table = cursor.address;
    uint64_t low = 0;
    while (high > low + 1 && !cursor.failed) {
        uint64_t middle = low + (high - low) / 2;
        cursor.address = table + middle * 8;
        *(index + read_encoded(&cursor, DW_EH_PE_sdata4) <= address ? &low : &high) = middle;
    }
    cursor.address = table + low * 8 + 4;
    return read_frame(file, index + read_encoded(&cursor, DW_EH_PE_sdata4), frame) && covers(frame, address);
}

struct section_walk {
    struct cursor cursor;
    uint64_t end;
};

static struct section_walk start_walk(const struct elf_file *file)
{
    uint64_t size = 0;
    uint64_t start = elf_file_section(file, ".eh_frame", &size);
    return (struct section_walk){{file, start, false}, start + size};
}

static bool next_frame(struct section_walk *walk, struct frame *frame)
{
    while (walk->cursor.address < walk->end && !walk->cursor.failed) {
        uint64_t entry = walk->cursor.address;
        uint64_t length = read_unsigned(&walk->cursor, 4);
        walk->cursor.address += length;
        if (length && read_frame(walk->cursor.file, entry, frame))
            return true;
    }
    return false;
}

static bool search_section(const struct elf_file *file, uint64_t address, struct frame *frame)
{
    for (struct section_walk walk = start_walk(file); next_frame(&walk, frame);)
        if (covers(frame, address))
            return true;
    return false;
}

address_list frame_starts(struct arena *arena, const struct elf_file *file)
{
    address_list starts = {0};
    struct frame frame;
    for (struct section_walk walk = start_walk(file); next_frame(&walk, &frame);)
        vector_push(arena, &starts, frame.start);
    address_list_sort(&starts);
    return starts;
}

bool frame_find(const struct elf_file *file, uint64_t address, struct frame *frame)
{
    const GElf_Phdr *index = elf_file_segment(file, PT_GNU_EH_FRAME);
    if (index ? search_index(file, index->p_vaddr, address, frame) : search_section(file, address, frame))
        return true;
    frame->exception_table = 0;
    return elf_file_function_at(file, address, &frame->start, &frame->end) ||
           elf_file_start_up_code_at(file, address, &frame->start, &frame->end);
}

bool frame_landing_pads(struct arena *arena, const struct elf_file *file, const struct frame *frame,
                        address_list *pads)
{
    if (!frame->exception_table)
        return true;
    struct cursor cursor = {file, frame->exception_table, false};
    uint64_t encoding = read_unsigned(&cursor, 1);
    uint64_t base = encoding == DW_EH_PE_omit ? frame->start : read_encoded(&cursor, encoding);
    if (read_unsigned(&cursor, 1) != DW_EH_PE_omit)
        read_leb128(&cursor, false); /* the place of the type table */
    encoding = read_unsigned(&cursor, 1);
    uint64_t size = read_leb128(&cursor, false);
    for (uint64_t end = cursor.address + size; cursor.address < end && !cursor.failed;) {
        read_encoded(&cursor, encoding); /* start of the calls */
        read_encoded(&cursor, encoding); /* their length */
        uint64_t pad = read_encoded(&cursor, encoding);
        read_leb128(&cursor, false); /* action */
        if (pad)
            vector_push(arena, pads, base + pad);
    }
    return !cursor.failed;
}
