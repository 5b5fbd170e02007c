#include "debuginfo/zstd_sections.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <zstd.h>

#include "support/system/file.h"

enum {
    COMPRESSED_BY_ZSTD = 2,
    ALIGNMENT = 16,
    PIECE = 1 << 16,
};

static bool is_packed(const char *bytes, size_t size, Elf_Scn *section, GElf_Shdr *header)
{
    Elf64_Chdr packing;
    if (!gelf_getshdr(section, header) || !(header->sh_flags & SHF_COMPRESSED) || header->sh_offset > size ||
        header->sh_size > size - header->sh_offset || header->sh_size < sizeof packing)
        return false;
    memcpy(&packing, bytes + header->sh_offset, sizeof packing);
    return packing.ch_type == COMPRESSED_BY_ZSTD;
}

/* Appends the contents to the copy, and makes the header describe them. */
static bool unpack(int copy, const char *bytes, GElf_Shdr *header)
{
    Elf64_Chdr packing;
    memcpy(&packing, bytes + header->sh_offset, sizeof packing);
    ZSTD_inBuffer input = {bytes + header->sh_offset, header->sh_size, sizeof packing};
    header->sh_offset = (uint64_t)lseek(copy, ALIGNMENT - lseek(copy, 0, SEEK_END) % ALIGNMENT, SEEK_END);
    header->sh_flags &= ~(uint64_t)SHF_COMPRESSED;
    header->sh_addralign = packing.ch_addralign;
    header->sh_size = 0;
    ZSTD_DCtx *context = ZSTD_createDCtx();
    bool ok = context;
    for (size_t missing = 1; ok && (missing || input.pos < input.size);) {
        char piece[PIECE];
        ZSTD_outBuffer output = {piece, sizeof piece, 0};
        size_t before = input.pos;
        missing = ZSTD_decompressStream(context, &output, &input);
        header->sh_size += output.pos;
        ok = !ZSTD_isError(missing) && (output.pos || input.pos > before) &&
             header->sh_size <= packing.ch_size && file_write_descriptor(copy, piece, output.pos);
    }
    ZSTD_freeDCtx(context);
    return ok && header->sh_size == packing.ch_size;
}

int zstd_sections_unpack(Elf *elf)
{
    size_t size = 0;
    const char *bytes = elf_rawfile(elf, &size);
    const Elf64_Ehdr *file = bytes ? elf64_getehdr(elf) : NULL;
    int copy = -1;
    bool ok = file;
    for (Elf_Scn *section = NULL; ok && (section = elf_nextscn(elf, section));) {
        GElf_Shdr header;
        if (!is_packed(bytes, size, section, &header))
            continue;
        if (copy < 0)
            ok = (copy = memfd_create("debuginfo", MFD_CLOEXEC)) >= 0 &&
                 file_write_descriptor(copy, bytes, size);
        off_t place = (off_t)(file->e_shoff + elf_ndxscn(section) * sizeof header);
        ok = ok && unpack(copy, bytes, &header) &&
             pwrite(copy, &header, sizeof header, place) == sizeof header;
    }
    if (!ok)
        file_close(&copy);
    return copy;
}
