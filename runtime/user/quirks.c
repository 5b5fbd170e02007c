#include "runtime/user/quirks.h"

#include <fnmatch.h>
#include <string.h>

static const struct quirk {
    const char *provider, *markers;
    const char *version_symbol, *versions;
    const char *function, *variable, *calls[MAX_REPAIR_CALLS];
    const char *hazard, *purpose;
} QUIRKS[] = {
    /* The garbage collector frees the name of the hidden class RubyVM::FrozenCore, and the code that prepares
     * a method marker's arguments then reads it. ruby_options() runs before the first collection.
     * rb_class_path() would not do, as it returns a copy. */
    {"ruby",
     "*method__*",
     "ruby_version",
     "3.1.*",
     "ruby_options",
     "rb_mRubyVMFrozenCore",
     {"rb_class_path_cached", "rb_gc_register_mark_object"},
     "this Ruby crashes when its method markers are on",
     "keeping the name of RubyVM::FrozenCore from being freed"},
};

static bool has_version(const struct elf_file *file, const struct quirk *quirk)
{
    size_t available;
    uint64_t address = elf_file_symbol(file, quirk->version_symbol);
    const char *version = (const char *)elf_file_bytes_at(file, address, &available);
    return address && version && memchr(version, '\0', available) &&
           fnmatch(quirk->versions, version, 0) == 0;
}

static bool applies(const struct quirk *quirk, const struct elf_file *file, const marker_match_list *matches)
{
    vector_each(match, matches)
        if (marker_matches(match->marker, quirk->provider, quirk->markers))
            return has_version(file, quirk);
    return false;
}

bool quirks_find_repair(const struct elf_file *file, const marker_match_list *matches, struct repair *repair,
                        struct problem *problem)
{
    *repair = (struct repair){0};
    for (const struct quirk *quirk = QUIRKS; quirk < QUIRKS + COUNT_OF(QUIRKS); quirk++) {
        if (!applies(quirk, file, matches))
            continue;
        repair->hazard = quirk->hazard;
        repair->purpose = quirk->purpose;
        const char *names[] = {quirk->function, quirk->variable, quirk->calls[0], quirk->calls[1]};
        uint64_t *addresses[] = {&repair->address, &repair->variable, &repair->calls[0], &repair->calls[1]};
        for (size_t i = 0; i < COUNT_OF(names); i++) {
            *addresses[i] = elf_file_symbol(file, names[i]);
            if (!*addresses[i])
                return problem_set(problem, "%s, and the repair needs the symbol %s, which this build hides",
                                   quirk->hazard, names[i]);
        }
    }
    return true;
}
