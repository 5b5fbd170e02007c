/* At each switch, greenlet saves the exception state of the greenlet that stops, and restores that of the one
 * that goes on. The two methods that do so serve as the markers' sites. They are exported from version 2.0
 * on, whereas later versions inline most other steps of a switch. */
#include "runtime/programs/python/greenlet.h"

#include <string.h>

static const char PROVIDER[] = "greenlet";

static const struct site_method {
    const char *marker, *symbol;
} METHODS[] = {
    {"suspend", "_ZN8greenlet14ExceptionStatelsEPK3_ts"},
    {"resume", "_ZN8greenlet14ExceptionStatersEP3_ts"},
};

static const struct advice HIDDEN = {
    .text = "this build of greenlet does not show its switches, so @entry may be that of another greenlet in "
            "the same call; greenlet 2.0 and later show them"};

static bool is_wanted(const struct elf_file *file, const struct bundle *bundle)
{
    vector_each(probe, &bundle->probes)
        if (probe->attachment.kind == PROBE_MARKER &&
            strcmp(probe->attachment.marker.pattern.provider, PROVIDER) == 0)
            return elf_file_export(file, "PyInit__greenlet");
    return false;
}

static bool shows_switches(const struct elf_file *file)
{
    for (size_t i = 0; i < COUNT_OF(METHODS); i++)
        if (!elf_file_export(file, METHODS[i].symbol))
            return false;
    return true;
}

void greenlet_supply(struct elf_file *file, const struct bundle *bundle)
{
    if (!is_wanted(file, bundle) || !shows_switches(file))
        return;
    for (size_t i = 0; i < COUNT_OF(METHODS); i++)
        vector_push(&file->arena, &file->markers,
                    (struct marker){.provider = PROVIDER,
                                    .name = METHODS[i].marker,
                                    .operands = file->arch->calls.first_argument,
                                    .address = elf_file_export(file, METHODS[i].symbol)});
}

const struct advice *greenlet_advice(const struct elf_file *file, const struct bundle *bundle)
{
    return is_wanted(file, bundle) && !shows_switches(file) ? &HIDDEN : NULL;
}
