/* libFuzzer's entry to the readers of other tools' profiles, and to the writers of what they accept. */
#include "testsuite/fuzz/fuzz.h"
#include "tools/profile/readers/import.h"
#include "tools/profile/write.h"

static void write_every_form(const struct profile *profile)
{
    struct buffer out = {0};
    profile_write_table(profile, 20, &out);
    profile_write_folded(profile, &out);
    profile_write_pprof(profile, &out);
    profile_write_flame_graph(profile, &out);
    buffer_free(&out);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct arena arena = {0};
    struct problem problem = {0};
    struct profile profile = {.arena = &arena, .title = "title"};
    struct import import = {.profile = &profile, .name = "input", .problem = &problem};
    if (import_profile(&import, (const char *)data, size)) {
        uint64_t samples = 0;
        vector_each(stack, &profile.stacks.list)
            samples += (*stack)->samples;
        REQUIRE(samples == profile.samples && samples <= PROFILE_MOST_SAMPLES);
        profile_sort(&profile);
        write_every_form(&profile);
    } else {
        REQUIRE(*problem.text);
    }
    arena_free(&arena);
    return 0;
}
