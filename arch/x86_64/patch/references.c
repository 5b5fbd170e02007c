/* Every byte sequence that looks like a reference is taken for one. That is much faster than decoding the
 * file, and a false entry only makes a window harder to find. */
#include "arch/x86_64/patch/references.h"

#include <emmintrin.h>
#include <string.h>

enum {
    CALL_OPCODE = 0xe8,
    JUMP_OPCODE = 0xe9,
    TWO_BYTE_OPCODE = 0x0f,
    BRANCH_OPCODES = 0x80,
    LEA_OPCODE = 0x8d,
    LEA_LENGTH = 6, /* from its opcode on */
    PUSH_OPCODE = 0x68,
    LOAD_OPCODES = 0xb8, /* of an immediate, with the register in the low bits */
    STORE_OPCODE = 0xc7, /* of an immediate */
    REGISTER_BITS = 7,
    OPERAND_BITS = 0xc7, /* of a ModRM byte */
    RIP_RELATIVE = 5,
    LONGEST_SUM = 4, /* instructions between loading an address and adding to it */
};

struct scan {
    const struct elf_file *file;
    const flow_list *functions;
    uint64_t low, high; /* of their addresses */
    uint64_t *starts;   /* of each */
    uint32_t *counts;   /* for each stretch of the addresses, of the functions that start before it */
    unsigned stretch_bits;
    const GElf_Phdr *segment;
    const uint8_t *bytes; /* of the segment */
};

static int32_t read_distance(const uint8_t *bytes)
{
    int32_t distance;
    memcpy(&distance, bytes, sizeof distance);
    return distance;
}

/* There are about twice as many stretches as functions. */
static void index_functions(struct arena *arena, struct scan *scan)
{
    const flow_list *functions = scan->functions;
    scan->low = functions->items[0]->frame.start;
    scan->high = vector_last(functions)->frame.end;
    while ((scan->high - scan->low) >> scan->stretch_bits > 2 * functions->count)
        scan->stretch_bits++;
    size_t stretches = ((scan->high - scan->low) >> scan->stretch_bits) + 2;
    scan->starts = arena_array(arena, uint64_t, functions->count);
    scan->counts = arena_array(arena, uint32_t, stretches);
    for (size_t i = 0; i < functions->count; i++) {
        scan->starts[i] = functions->items[i]->frame.start;
        scan->counts[((scan->starts[i] - scan->low) >> scan->stretch_bits) + 1]++;
    }
    for (size_t i = 1; i < stretches; i++)
        scan->counts[i] += scan->counts[i - 1];
}

static const struct function_flow *function_at(const struct scan *scan, uint64_t address)
{
    if (address < scan->low || address >= scan->high)
        return NULL;
    const uint32_t *counts = scan->counts + ((address - scan->low) >> scan->stretch_bits);
    size_t low = counts[0];
    for (size_t high = counts[1]; low < high;) {
        size_t middle = (low + high) / 2;
        if (scan->starts[middle] <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return scan->functions->items[low - 1];
}

/* Returns whether an instruction starts there. */
static bool mark(const struct scan *scan, uint64_t target)
{
    const struct function_flow *function = function_at(scan, target);
    return function && flow_mark_entry(function, target, ENTRY_FIXED);
}

/* What a function does to itself, its own analysis knows better. */
static bool mark_from_code(const struct scan *scan, uint64_t source, uint64_t target)
{
    const struct function_flow *function = function_at(scan, target);
    return function && (source < function->frame.start || source >= function->frame.end) &&
           flow_mark_entry(function, target, ENTRY_FIXED);
}

static void mark_from_data(const struct scan *scan, uint64_t target)
{
    const struct function_flow *function = function_at(scan, target);
    if (function)
        flow_mark_entry(function, target,
                        function->has_indirect_jump && !function->is_entered_indirectly ? ENTRY_INDIRECT
                                                                                        : ENTRY_FIXED);
}

/* The instruction before `next` has put `address` in a register. Code that adds a constant to that is about
 * to enter a function past its start. */
static void mark_sum(const struct scan *scan, uint64_t next, unsigned register_bits, uint64_t address)
{
    struct instruction instruction;
    ZydisDecodedInstruction decoded;
    if (!function_at(scan, address))
        return;
    for (int i = 0; i < LONGEST_SUM && flow_read(scan->file, next, &instruction) &&
                    instruction.kind <= INSTRUCTION_PADDING &&
                    flow_decode(instruction.bytes, instruction.length, &decoded);
         i++, next += instruction.length) {
        bool names_register =
            !instruction.operand_byte ? !register_bits : decoded.raw.modrm.rm == register_bits;
        if (!names_register)
            continue;
        if (decoded.mnemonic == ZYDIS_MNEMONIC_ADD)
            mark(scan, address + decoded.raw.imm[0].value.u);
        else if (decoded.mnemonic == ZYDIS_MNEMONIC_INC)
            mark(scan, address + 1);
        else if (decoded.mnemonic == ZYDIS_MNEMONIC_LEA && !instruction.target)
            mark(scan, address + (uint64_t)decoded.raw.disp.value);
    }
}

/* Its entries are distances from the table's start, or each from itself. */
static void mark_foreign_table(const struct scan *scan, uint64_t source, uint64_t table)
{
    size_t available = 0;
    const uint8_t *bytes = elf_file_bytes_at(scan->file, table, &available);
    for (size_t at = 0; bytes && at + sizeof(int32_t) <= available; at += sizeof(int32_t)) {
        uint64_t target = table + (uint64_t)read_distance(bytes + at);
        bool from_start = mark_from_code(scan, source, target);
        if (!mark_from_code(scan, source, target + at) && !from_start)
            return;
    }
}

static bool starts_reference(const uint8_t *at)
{
    return at[0] == CALL_OPCODE || at[0] == JUMP_OPCODE ||
           (at[0] == TWO_BYTE_OPCODE && (at[1] & 0xf0) == BRANCH_OPCODES) ||
           (at[0] == LEA_OPCODE && (at[1] & OPERAND_BITS) == RIP_RELATIVE);
}

static __m128i each_is(__m128i bytes, uint8_t mask, uint8_t value)
{
    return _mm_cmpeq_epi8(_mm_and_si128(bytes, _mm_set1_epi8((char)mask)), _mm_set1_epi8((char)value));
}

/* The same for sixteen places, with a bit for each. */
static unsigned find_references(const uint8_t *at)
{
    __m128i first = _mm_loadu_si128((const __m128i *)at);
    __m128i second = _mm_loadu_si128((const __m128i *)(at + 1));
    __m128i calls_and_jumps = each_is(first, (uint8_t)~(CALL_OPCODE ^ JUMP_OPCODE), CALL_OPCODE);
    __m128i branches =
        _mm_and_si128(each_is(first, 0xff, TWO_BYTE_OPCODE), each_is(second, 0xf0, BRANCH_OPCODES));
    __m128i loads =
        _mm_and_si128(each_is(first, 0xff, LEA_OPCODE), each_is(second, OPERAND_BITS, RIP_RELATIVE));
    return (unsigned)_mm_movemask_epi8(_mm_or_si128(calls_and_jumps, _mm_or_si128(branches, loads)));
}

static void follow_reference(const struct scan *scan, size_t offset)
{
    const uint8_t *at = scan->bytes + offset;
    size_t length = *at == TWO_BYTE_OPCODE || *at == LEA_OPCODE ? LEA_LENGTH : 1 + sizeof(int32_t);
    if (offset + length > scan->segment->p_filesz)
        return;
    uint64_t source = scan->segment->p_vaddr + offset;
    uint64_t target = source + length + (uint64_t)read_distance(at + length - sizeof(int32_t));
    mark_from_code(scan, source, target);
    if (*at != LEA_OPCODE)
        return;
    mark_sum(scan, source + length, at[1] >> 3 & REGISTER_BITS, target);
    if (target % sizeof(int32_t) == 0)
        mark_foreign_table(scan, source, target);
}

static void scan_relative(const struct scan *scan)
{
    size_t offset = 0;
    for (; offset + sizeof(__m128i) < scan->segment->p_filesz; offset += sizeof(__m128i))
        for (unsigned found = find_references(scan->bytes + offset); found; found &= found - 1)
            follow_reference(scan, offset + (size_t)__builtin_ctz(found));
    for (; offset + 1 < scan->segment->p_filesz; offset++)
        if (starts_reference(scan->bytes + offset))
            follow_reference(scan, offset);
}

/* Whether the bytes before `offset` could be those of a store whose immediate operand lies there. */
static bool follows_store(const struct scan *scan, size_t offset)
{
    enum {
        LONGEST_OPERAND = 6 /* ModRM, SIB and a displacement */
    };
    ZydisDecodedInstruction decoded;
    for (size_t back = 2; back <= 1 + LONGEST_OPERAND && back <= offset; back++) {
        const uint8_t *start = scan->bytes + offset - back;
        if (*start == STORE_OPCODE && flow_decode(start, back + sizeof(int32_t), &decoded) &&
            decoded.raw.imm[0].offset == back)
            return true;
    }
    return false;
}

/* In a file that has a fixed place, an address is an ordinary number of 32 bits. */
static void scan_absolute(const struct scan *scan)
{
    bool is_code = scan->segment->p_flags & PF_X;
    for (size_t i = 1; i + sizeof(uint32_t) <= scan->segment->p_filesz; i++) {
        uint64_t target = (uint32_t)read_distance(scan->bytes + i);
        if (target < scan->low || target >= scan->high)
            continue;
        uint64_t source = scan->segment->p_vaddr + i;
        uint8_t opcode = scan->bytes[i - 1];
        bool is_load = (opcode & ~REGISTER_BITS) == LOAD_OPCODES;
        bool is_wide = i + sizeof(uint64_t) <= scan->segment->p_filesz &&
                       !read_distance(scan->bytes + i + sizeof(uint32_t));
        if (!is_code && (is_wide || source % sizeof(uint32_t) == 0))
            mark_from_data(scan, target);
        if (is_code && (is_load || opcode == PUSH_OPCODE || follows_store(scan, i))) {
            mark_from_code(scan, source, target);
            mark_sum(scan, source + (is_wide ? sizeof(uint64_t) : sizeof(uint32_t)), opcode & REGISTER_BITS,
                     target);
        }
    }
}

/* This finds tables of addresses, and the relocations that fill them in. */
static void scan_words(const struct scan *scan)
{
    for (uint64_t i = -scan->segment->p_vaddr % sizeof(uint64_t);
         i + sizeof(uint64_t) <= scan->segment->p_filesz; i += sizeof(uint64_t)) {
        uint64_t word;
        memcpy(&word, scan->bytes + i, sizeof word);
        if (word - scan->low < scan->high - scan->low)
            mark_from_data(scan, word);
    }
}

static void scan_symbols(const struct scan *scan, Elf_Data *symbols)
{
    GElf_Sym symbol;
    for (int i = 0; gelf_getsym(symbols, i, &symbol); i++)
        if (symbol.st_shndx != SHN_UNDEF && GELF_ST_TYPE(symbol.st_info) != STT_TLS)
            mark(scan, symbol.st_value);
}

/* A library refers to the inside of a function that it exports by that symbol and an offset. */
static void scan_relocations(const struct scan *scan, Elf_Data *relocations, Elf_Data *symbols)
{
    GElf_Rela relocation;
    GElf_Sym symbol;
    for (int i = 0; symbols && gelf_getrela(relocations, i, &relocation); i++)
        if (GELF_R_TYPE(relocation.r_info) == R_X86_64_64 &&
            gelf_getsym(symbols, (int)GELF_R_SYM(relocation.r_info), &symbol) && symbol.st_value)
            mark(scan, symbol.st_value + (uint64_t)relocation.r_addend);
}

static void scan_sections(const struct scan *scan)
{
    Elf *elf = scan->file->elf;
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section)) && gelf_getshdr(section, &header);) {
        if (header.sh_type == SHT_SYMTAB || header.sh_type == SHT_DYNSYM)
            scan_symbols(scan, elf_getdata(section, NULL));
        else if (header.sh_type == SHT_RELA)
            scan_relocations(scan, elf_getdata(section, NULL),
                             elf_getdata(elf_getscn(elf, header.sh_link), NULL));
    }
}

void references_mark(const struct elf_file *file, const flow_list *functions)
{
    struct scan scan = {.file = file, .functions = functions};
    if (!functions->count)
        return;
    struct arena arena = {0};
    index_functions(&arena, &scan);
    vector_each(segment, &file->segments) {
        if (segment->p_type != PT_LOAD)
            continue;
        scan.segment = segment;
        scan.bytes = file->bytes + segment->p_offset;
        if (segment->p_flags & PF_X)
            scan_relative(&scan);
        scan_words(&scan);
        if (!file->is_position_independent)
            scan_absolute(&scan);
    }
    scan_sections(&scan);
    arena_free(&arena);
}
