#include "testsuite/unit/arm64/samples.h"

#include "support/system/file.h"

struct samples samples_open(const char *path)
{
    static struct arena arena;
    struct problem problem;
    const char *own = file_real_path(&arena, "/proc/self/exe");
    path =
        path ? path : arena_printf(&arena, "%.*slibarm64-samples.so", (int)(file_base_name(own) - own), own);
    struct samples samples = {&arena, elf_file_open(path, &problem),
                              debug_file_open(&arena, path, NULL, true, &problem)};
    CHECK(samples.elf && samples.debug && samples.elf->arch == arch_by_name("arm64"));
    /* They stay open until the test ends, and are no leak. */
    static VECTOR(struct samples) opened;
    vector_push(&arena, &opened, samples);
    return samples;
}

uint64_t samples_symbol(const struct samples *samples, const char *name)
{
    uint64_t address = elf_file_symbol(samples->elf, name);
    CHECK(address);
    return address;
}

struct function_outline samples_outline(const struct samples *samples, const char *function)
{
    struct code_place place = place_of_entry(samples->debug, samples_symbol(samples, function), function);
    return exits_outline(samples->debug, samples->elf, place.function);
}
