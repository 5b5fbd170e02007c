/* libFuzzer's entry to the reader of programs: their marker notes, the markers' operands, and the symbols
 * that those name. An input that is no program is taken as the operands of one marker, on each machine. */
#include <string.h>

#include "abi/common.h"
#include "debuginfo/operand.h"
#include "testsuite/fuzz/fuzz.h"

static char *image;
static size_t image_size;

Elf *__wrap_elf_begin(int descriptor, Elf_Cmd command, Elf *archive);

/* The linker puts this in the place of libelf's own, which maps the file. On the heap, ASan sees its bounds.
 */
Elf *__wrap_elf_begin(int descriptor, Elf_Cmd command, Elf *archive)
{
    (void)descriptor, (void)command, (void)archive;
    return elf_memory(image, image_size);
}

static bool is_register(const struct arch *arch, int number)
{
    return number >= 0 && number < arch->registers.operand_count;
}

/* The runtimes index tables with these fields, and encode them in instructions. */
static void check_operand(const struct arch *arch, const struct operand *operand)
{
    REQUIRE(operand->size == 1 || operand->size == 2 || operand->size == 4 || operand->size == 8);
    int64_t value = operand_extend(operand, operand->number);
    REQUIRE(operand_extend(operand, value) == value);
    if (operand->kind == OPERAND_REGISTER || operand->kind == OPERAND_VECTOR)
        REQUIRE(is_register(arch, operand->base) && operand->index == REGISTER_NONE);
    if (operand->kind != OPERAND_MEMORY)
        return;
    REQUIRE(operand->base == REGISTER_NONE || is_register(arch, operand->base));
    REQUIRE(operand->index == REGISTER_NONE ||
            (is_register(arch, operand->index) &&
             arch->registers.saved_by_operand[operand->index] != arch->registers.sp));
    REQUIRE(operand->scale >= 1 && operand->scale <= 16 && !(operand->scale & (operand->scale - 1)));
    REQUIRE(operand->index_width == INDEX_WHOLE || operand->index != REGISTER_NONE);
    REQUIRE(operand->in_file || operand->number == (int32_t)operand->number);
}

static void check_operands(const struct elf_file *file, const struct marker *marker)
{
    size_t count = marker_operand_count(marker);
    for (size_t i = 0; i < MAX_OPERANDS; i++) {
        struct operand operand = marker_operand(file, marker, i);
        REQUIRE(i < count || operand.kind == OPERAND_UNREADABLE);
        check_operand(file->arch, &operand);
    }
}

static bool is_writable(const struct elf_file *file, uint64_t address)
{
    vector_each(segment, &file->segments)
        if (segment->p_flags & PF_W && address - segment->p_vaddr < segment->p_memsz)
            return true;
    return false;
}

static void check_file(struct elf_file *file)
{
    vector_each(marker, &file->markers) {
        size_t available;
        const uint8_t *code = elf_file_bytes_at(file, marker->address, &available);
        REQUIRE(code && available && available <= file->size - (size_t)(code - file->bytes));
        REQUIRE(!marker->semaphore ||
                (is_writable(file, marker->semaphore) && is_writable(file, marker->semaphore + 1)));
        uint64_t start;
        uint64_t end;
        if (elf_file_function_at(file, marker->address, &start, &end))
            REQUIRE(start <= marker->address && marker->address < end);
        REQUIRE(marker_matches(marker, "*", "*"));
        marker_matches(marker, "test", "a-b");
        check_operands(file, marker);
    }
    REQUIRE(elf_file_code_checksum(file));
    elf_file_export(file, "table");
    text_list libraries = elf_file_dynamic_texts(file, DT_NEEDED);
    vector_each(name, &libraries)
        REQUIRE(strlen(*name) < file->size);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    image = arena_copy(NULL, data, image_size = size);
    struct problem problem = {0};
    struct elf_file *file = elf_file_open("/proc/self/exe", &problem);
    if (file) {
        check_file(file);
    } else {
        REQUIRE(*problem.text);
        char *operands = arena_text(NULL, image, size);
        for (const struct arch *const *arch = ARCHES; *arch; arch++)
            check_operands(&(struct elf_file){.arch = *arch}, &(struct marker){.operands = operands});
        free(operands);
    }
    elf_file_close(file);
    free(image);
    return 0;
}
