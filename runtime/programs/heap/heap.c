/* Which of an allocator's functions are hooked, and what their arguments are. */
#include "runtime/programs/heap/interface.h"
#include "runtime/programs/interpreter.h"

static const char *const MARKERS[] = {HEAP_MARKERS(MARKER_ROW)};
static const struct import IMPORTS[] = {HEAP_IMPORTS(IMPORT_ROW)};

static const struct {
    const char *function, *handler;
    struct heap_gate gate;
} HOOKS[] = {
    {"malloc", "on_malloc", {.size = 1}},
    {"calloc", "on_calloc", {.size = 2, .count = 1}},
    {"realloc", "on_realloc", {.size = 2, .block = 1}},
    {"memalign", "on_memalign", {.size = 2}},
    {"aligned_alloc", "on_memalign", {.size = 2}},
    {"posix_memalign", "on_posix_memalign", {.size = 3}},
    {"free", "on_free", {.block = 1}},
    /* jemalloc and its kin have C++'s operators too, which need not call free(). */
    {"_ZdlPv", "on_free", {.block = 1}},
    {"_ZdlPvm", "on_free", {.block = 1}},
    {"_ZdaPv", "on_free", {.block = 1}},
    {"_ZdaPvm", "on_free", {.block = 1}},
};

static uint32_t version_of(const struct elf_file *file)
{
    return elf_file_export(file, "malloc") && elf_file_export(file, "free");
}

static bool is_hooked(const struct survey *survey, uint64_t address)
{
    vector_each(hook, &survey->needs->adapter.hooks)
        if (hook->address == address)
            return true;
    return false;
}

static void plan(struct survey *survey)
{
    for (size_t i = 0; survey->needs->is_supplied && i < COUNT_OF(HOOKS); i++) {
        struct entry_hook *hook = is_hooked(survey, elf_file_export(survey->file, HOOKS[i].function))
                                      ? NULL
                                      : survey_try_hook(survey, HOOKS[i].function, HOOKS[i].handler);
        if (!hook)
            continue;
        hook->heap = HOOKS[i].gate;
        hook->heap.budgets = elf_file_symbol(survey->needs->adapter.image, "heap_budgets");
        hook->heap.marks = elf_file_symbol(survey->needs->adapter.image, "heap_marks");
    }
}

const struct interpreter heap_interpreter = {
    "heap", MARKERS, COUNT_OF(MARKERS), IMPORTS, COUNT_OF(IMPORTS), 1, version_of, NULL, plan,
};
