#include "runtime/programs/absence.h"

#include <fnmatch.h>
#include <string.h>

#include "runtime/programs/known_programs.h"
#include "support/spelling.h"

struct absence absence_begin(struct arena *arena, const char *provider, const char *name, const char *summary)
{
    return (struct absence){
        .arena = arena, .provider = provider, .name = name, .summary = summary, .reason = summary};
}

static void note(struct absence *absence, enum finding finding, const char *reason, const char *remedy)
{
    if (finding < absence->finding)
        return;
    absence->finding = finding;
    absence->reason = reason;
    absence->remedy = remedy;
}

static bool takes_any_provider(const struct absence *absence)
{
    return strcmp(absence->provider, "*") == 0;
}

static const char *lacks_marker(const struct absence *absence, const char *path)
{
    return arena_printf(absence->arena, "%s has no marker \"%s\"%s%s", path, absence->name,
                        takes_any_provider(absence) ? "" : " of provider ",
                        takes_any_provider(absence) ? "" : absence->provider);
}

static const char *or_do_without(const struct absence *absence, const char *remedy, const char *path)
{
    return arena_printf(absence->arena,
                        "%s. This build allows 'tscript profile' and function probes, which "
                        "tscript -l 'process(\"%s\").function(\"*\")' lists",
                        remedy, path);
}

static const char *how_to_list(const struct absence *absence, const char *path)
{
    return arena_printf(absence->arena,
                        "tscript -l 'process(\"%s\").provider(\"*\").mark(\"*\")' lists its markers", path);
}

/* Some libraries, such as libc and libcap, name a loader too, so that they can be run. */
static bool is_program(const struct elf_file *file)
{
    return !file->is_position_independent ||
           (elf_file_segment(file, PT_INTERP) && !elf_file_has_dynamic_tag(file, DT_SONAME));
}

/* A misspelt name, or the right name with another provider. */
static const char *suggest_marker(const struct absence *absence, const struct elf_file *file)
{
    struct arena *arena = absence->arena;
    text_list names = {0};
    const char *other_provider = NULL;
    vector_each(marker, &file->markers) {
        if (fnmatch(absence->provider, marker->provider, 0) == 0)
            vector_push(arena, &names, marker->name);
        else if (!text_is_glob(absence->name) && marker_matches(marker, "*", absence->name))
            other_provider = marker->provider;
    }
    const char *suggestion = suggest_name(arena, absence->name, &names);
    /* Programs share names such as function__entry, so a known provider is taken to be meant. */
    if (suggestion || !other_provider || known_program_of(absence->provider))
        return suggestion;
    return arena_printf(arena, "did you mean the provider '%s'?", other_provider);
}

static bool has_provider(const struct elf_file *file, const char *glob)
{
    vector_each(marker, &file->markers)
        if (fnmatch(glob, marker->provider, 0) == 0)
            return true;
    return false;
}

/* Whether the user can be taken to mean this program. */
static bool is_meant(const struct absence *absence, const struct known_program *program)
{
    if (takes_any_provider(absence))
        return !program->is_library && (absence->is_file_named || !absence->is_system_wide);
    return known_program_has_provider(program, absence->provider);
}

static void consider_known(struct absence *absence, const struct known_program *program,
                           const struct elf_file *file, const char *path)
{
    const char *remedy = known_program_remedy_for(program, absence->name);
    if (!has_provider(file, program->providers[0]))
        note(absence, FOUND_BARE_BUILD,
             arena_printf(absence->arena, "this build of %s, %s, has no markers", program->name, path),
             or_do_without(absence, program->remedy, path));
    else if (remedy && known_program_has_provider(program, absence->provider))
        note(absence, FOUND_VERSION, lacks_marker(absence, path), remedy);
    else
        note(absence, FOUND_OTHER_MARKERS, lacks_marker(absence, path), how_to_list(absence, path));
}

static void consider_unknown(struct absence *absence, const struct elf_file *file, const char *path)
{
    struct arena *arena = absence->arena;
    const struct known_program *wanted = known_program_of(absence->provider);
    if (absence->is_file_named && file->markers.count)
        note(absence, FOUND_OTHER_MARKERS, lacks_marker(absence, path), how_to_list(absence, path));
    else if (wanted && !absence->is_file_named)
        note(absence, FOUND_BARE_PROGRAM, absence->summary,
             arena_printf(arena, "that marker belongs to %s, which %s has not loaded", wanted->name, path));
    else if (file->markers.count)
        note(absence, FOUND_OTHER_MARKERS, absence->summary, how_to_list(absence, path));
    else
        note(absence, FOUND_BARE_PROGRAM,
             absence->is_file_named ? arena_printf(arena, "this build of %s has no markers at all", path)
                                    : arena_printf(arena, "%s, and this build of %s has no markers at all",
                                                   absence->summary, path),
             or_do_without(
                 absence,
                 "markers are compiled in with <sys/sdt.h>, often by an option such as --enable-dtrace",
                 path));
}

void absence_consider(struct absence *absence, const struct elf_file *file, const char *path)
{
    const struct known_program *program = known_program_in(file);
    if (program && is_meant(absence, program))
        consider_known(absence, program, file, path);
    if (absence->is_file_named || (!absence->is_system_wide && is_program(file)))
        consider_unknown(absence, file, path);
    if (!takes_any_provider(absence) && has_provider(file, absence->provider))
        note(absence, FOUND_PROVIDER, lacks_marker(absence, path), how_to_list(absence, path));
    const char *suggestion = suggest_marker(absence, file);
    if (suggestion)
        note(absence, FOUND_NEAR_MISS, lacks_marker(absence, path), suggestion);
}

const char *absence_text(const struct absence *absence)
{
    return absence->remedy ? arena_printf(absence->arena, "%s; %s", absence->reason, absence->remedy)
                           : absence->reason;
}
