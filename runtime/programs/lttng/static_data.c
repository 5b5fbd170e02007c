#include "runtime/programs/lttng/static_data.h"

#include <stdlib.h>
#include <string.h>

struct relocated_word {
    uint64_t address, value;
};

static int compare_words(const void *left, const void *right)
{
    uint64_t a = ((const struct relocated_word *)left)->address;
    uint64_t b = ((const struct relocated_word *)right)->address;
    return (a > b) - (a < b);
}

/* Only pointers are looked up, so the type of a relocation does not matter. Packed ones have their value in
 * place. */
struct static_data static_data_open(struct arena *arena, const struct elf_file *file)
{
    struct static_data data = {.file = file};
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
        if (!gelf_getshdr(section, &header) || header.sh_type != SHT_RELA || !(header.sh_flags & SHF_ALLOC))
            continue;
        Elf_Data *symbols = elf_getdata(elf_getscn(file->elf, header.sh_link), NULL);
        Elf_Data *entries = elf_getdata(section, NULL);
        GElf_Rela entry;
        for (int i = 0; gelf_getrela(entries, i, &entry); i++) {
            GElf_Sym symbol = {0};
            int number = (int)GELF_R_SYM(entry.r_info);
            bool is_own = !number || (gelf_getsym(symbols, number, &symbol) && symbol.st_shndx != SHN_UNDEF);
            vector_push(arena, &data.words,
                        (struct relocated_word){entry.r_offset,
                                                is_own ? symbol.st_value + (uint64_t)entry.r_addend : 0});
        }
    }
    if (data.words.count)
        qsort(data.words.items, data.words.count, sizeof *data.words.items, compare_words);
    return data;
}

static const uint8_t *bytes_at(const struct static_data *data, uint64_t address, size_t *available)
{
    *available = 0;
    return address ? elf_file_bytes_at(data->file, address, available) : NULL;
}

void static_read(struct static_data *data, uint64_t address, void *into, size_t size)
{
    size_t available;
    const uint8_t *bytes = bytes_at(data, address, &available);
    data->has_failed |= !bytes || available < size;
    if (!bytes || available < size)
        memset(into, 0, size);
    else
        memcpy(into, bytes, size);
}

uint64_t static_pointer(struct static_data *data, uint64_t address)
{
    struct relocated_word word = {address, 0};
    const struct relocated_word *found =
        data->words.count ? bsearch(&word, data->words.items, data->words.count, sizeof word, compare_words)
                          : NULL;
    if (!found)
        static_read(data, address, &word.value, sizeof word.value);
    return found ? found->value : word.value;
}

const char *static_text(struct static_data *data, uint64_t address)
{
    size_t available;
    const uint8_t *bytes = bytes_at(data, static_pointer(data, address), &available);
    bool is_text = bytes && memchr(bytes, '\0', available);
    data->has_failed |= !is_text;
    return is_text ? (const char *)bytes : "";
}
