/* libFuzzer's entry to what reads the rest of a program: its code on either machine, Go's table, its
 * thread-local variables, LTTng's providers, sections in zstd, and a package of split DWARF.
 *
 * An input is the program, and then perhaps that package. */
#include <string.h>
#include <unistd.h>

#include "debuginfo/code/callees.h"
#include "debuginfo/code/thread_locals.h"
#include "debuginfo/dwarf_package.h"
#include "debuginfo/zstd_sections.h"
#include "runtime/programs/lttng/providers.h"
#include "support/system/file.h"
#include "testsuite/fuzz/files.h"
#include "tools/live/provided.h"
#include "trace/ctf/metadata.h"

enum {
    MOST_FUNCTIONS = 100
};

struct event_type *__wrap_script_add_type(struct recording_script *script, const char *name,
                                          enum domain domain);

/* The linker puts this in the place of the real one, whose file would bring in the whole compiler. */
struct event_type *__wrap_script_add_type(struct recording_script *script, const char *name,
                                          enum domain domain)
{
    return events_add_type(script->source, name, domain);
}

static void check_go(const struct go_table *table)
{
    struct go_function function;
    for (uint64_t i = 0; i < MOST_FUNCTIONS && go_table_function(table, i, &function); i++) {
        uint64_t size = function.end - function.start;
        REQUIRE(strlen(function.name) < table->size &&
                go_function_end(table, &function) - function.start <= size);
        for (struct go_lines lines = go_lines_start(table, &function); go_lines_next(&lines);)
            REQUIRE(strlen(lines.file) < table->size);
        go_table_find(table, function.start, &function);
    }
}

static void check_code(struct arena *arena, const struct elf_file *file)
{
    struct callees callees = callees_start(arena, file);
    address_list starts = frame_starts(arena, file);
    for (size_t i = 0; i < starts.count && i < MOST_FUNCTIONS; i++) {
        struct frame frame;
        if (frame_find(file, starts.items[i], &frame))
            frame_landing_pads(arena, file, &frame, &(address_list){0});
        callees_add(&callees, starts.items[i], true);
    }
    vector_each(callee, &callees.found) {
        exits_resolver_choices(arena, file, &(*callee)->outline);
        vector_each(exit, &(*callee)->exits.exits) {
            size_t available;
            REQUIRE(elf_file_bytes_at(file, exit->address, &available));
            exits_call_before(file, exit->address);
            exits_linkage_slot(file, exit->destination);
        }
    }
    callees_take_imports(&callees);
    callees_end(&callees);
    exits_linkage_table(arena, file);
}

static void check_thread_locals(const struct elf_file *file)
{
    uint64_t offset = 0;
    uint64_t size;
    thread_local_symbol(file, "own", &offset, &size);
    thread_local_find(file, offset);
}

/* The recorder gets each event's description, and then records whose bytes are the target's to choose. */
static void check_providers(struct elf_file *file)
{
    struct recording_script script = {.source = events_create(sizeof *script.source)};
    struct provided_types types = {0};
    struct providers providers = providers_read(file);
    uint64_t facts = 0;
    vector_each(found, &providers.events) {
        struct buffer notice = {0};
        struct codec codec = {.output = &notice};
        facts++;
        code_number(&codec, &facts);
        provided_event_code(&codec, &found->event);
        provided_take_notice(&types, &script, notice.bytes, notice.length);
        REQUIRE(number_map_find(&types.by_facts, facts));
        buffer_free(&notice);
        for (size_t size = 0; size < sizeof(Elf64_Ehdr); size++)
            provided_type_of(
                &types, &script, facts,
                (struct field_value){(int64_t)size, (const char *)file->bytes + file->size - size});
    }
    struct buffer metadata = {0};
    ctf_describe(&metadata, script.source, DOMAIN_USER, (const uint8_t *)"sixteen bytes...");
    buffer_free(&metadata);
    events_close(script.source);
    tracepoint_sites_read(file);
}

static void check_package(struct arena *arena, const struct elf_file *file, struct fuzz_input *input)
{
    const char *package = fuzz_take_file(arena, input, "package.dwp");
    Dwarf *dwarf = package ? dwarf_begin_elf(file->elf, DWARF_C_READ, NULL) : NULL;
    if (dwarf)
        dwarf_package_attach(dwarf, package);
    dwarf_end(dwarf);
    if (package)
        fuzz_empty_folder();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct arena arena = {0};
    struct fuzz_input input = {data, size};
    struct fuzz_input part = fuzz_take_part(&input);
    char *image = arena_copy(NULL, part.bytes, part.size);
    struct elf_file *file = elf_file_open_bytes("input", image, part.size, &(struct problem){0});
    if (file) {
        check_go(&file->go);
        check_code(&arena, file);
        check_thread_locals(file);
        check_providers(file);
        int unpacked = zstd_sections_unpack(file->elf);
        file_close(&unpacked);
        check_package(&arena, file, &input);
    }
    elf_file_close(file);
    free(image);
    arena_free(&arena);
    return 0;
}
