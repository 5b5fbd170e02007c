/* Questions about a bundle in memory. */
#include "abi/bundle.h"

#include <string.h>

const struct bundle_symbol *image_symbol(const struct bundle_image *image, const char *name)
{
    vector_each(symbol, &image->symbols)
        if (strcmp(symbol->name, name) == 0)
            return symbol;
    return NULL;
}

uint64_t image_region_distance(const struct bundle_image *image)
{
    return ROUND_UP(image->code.size, MAPPING_ALIGNMENT) + MAPPING_ALIGNMENT;
}

const char *runtime_name(enum runtime_kind runtime)
{
    static const char *const names[RUNTIME_KINDS] = {"user", "bpf", "kmod"};
    return names[runtime];
}

bool bundle_follows_processes(const struct bundle *bundle)
{
    vector_each(probe, &bundle->probes)
        if (probe_kind_is_in_process(probe->attachment.kind))
            return true;
    /* For visits alone, the controller looks at the processes itself. */
    return bundle->needs & NEEDS_USER_MAPS &&
           (bundle_has_events(bundle) || !bundle_has_probe(bundle, PROBE_VISIT));
}

bool bundle_has_probe(const struct bundle *bundle, enum probe_kind kind)
{
    vector_each(probe, &bundle->probes)
        if (probe->attachment.kind == kind)
            return true;
    return false;
}

bool bundle_has_events(const struct bundle *bundle)
{
    vector_each(probe, &bundle->probes)
        if (probe_kind_is_event(probe->attachment.kind))
            return true;
    return false;
}

bool bundle_is_unmatched(const struct bundle *bundle, const bool *matched, size_t number)
{
    const struct bundle_probe *asked = &bundle->probes.items[number];
    if (matched[number] || asked->optional || !probe_kind_is_in_program(asked->attachment.kind))
        return false;
    for (size_t i = 0; i < bundle->probes.count; i++) {
        const struct bundle_probe *probe = &bundle->probes.items[i];
        /* Only the first probe of an origin is reported. */
        if (probe->origin == asked->origin &&
            (matched[i] || !probe_kind_is_in_program(probe->attachment.kind) ||
             (i < number && !probe->optional)))
            return false;
    }
    return true;
}
