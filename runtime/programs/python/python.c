/* What each version of CPython needs from its adapter. */
#include <string.h>

#include "runtime/programs/interpreter.h"
#include "runtime/programs/python/interface.h"

enum {
    OLDEST = 309,
    FIRST_THAT_NEEDS_LINES = 311,
    FIRST_WITH_PENDING_WORK = 313,
    FIRST_THAT_MISCOUNTS = 315,
};

static const char *const MARKERS[] = {PYTHON_MARKERS(MARKER_ROW)};
static const struct import IMPORTS[] = {PYTHON_IMPORTS(IMPORT_ROW)};

/* Py_Version came with 3.11. An older one is known by the newest function that it has. */
static uint32_t version_of(const struct elf_file *file)
{
    if (!elf_file_export(file, "PyInterpreterState_Get") ||
        !elf_file_export(file, "_PyEval_EvalFrameDefault"))
        return 0;
    uint64_t address = elf_file_export(file, "Py_Version");
    if (!address)
        return elf_file_export(file, "Py_NewRef") ? 310 : 309;
    uint32_t packed = 0;
    size_t available;
    const uint8_t *bytes = elf_file_bytes_at(file, address, &available);
    if (available >= sizeof packed)
        memcpy(&packed, bytes, sizeof packed);
    return (packed >> 24) * 100 + (packed >> 16 & 0xff);
}

/* Python 3.15 has function markers again, but its entries and returns of generators do not pair up. */
static bool miscounts(uint32_t version, const char *marker)
{
    return version >= FIRST_THAT_MISCOUNTS && marker == strstr(marker, "function__");
}

/* From 3.11, the interpreter looks at its own function markers only while it traces lines. */
static void plan_for_own_markers(struct survey *survey)
{
    if (survey->version < FIRST_THAT_NEEDS_LINES || !survey_uses_own(survey, "function__*"))
        return;
    survey_add_purpose(
        survey, "raising the semaphore of 'line', without which Python's function markers stay silent");
    vector_each(marker, &survey->file->markers)
        if (marker_matches(marker, "python", "line"))
            vector_push(&survey->file->arena, &survey->needs->semaphores, marker->semaphore);
}

static void plan(struct survey *survey)
{
    struct adaptation *adapter = &survey->needs->adapter;
    plan_for_own_markers(survey);
    if (!adapter->request.services)
        return;
    survey_hook(survey, "_PyEval_EvalFrameDefault", "on_evaluation");
    if (!survey->may_be_running)
        return;
    survey_hook(survey, "PyEval_RestoreThread", "on_resumption");
    if (survey->version >= FIRST_WITH_PENDING_WORK)
        survey_try_hook(survey, "_Py_HandlePending", "on_pending_work");
}

const struct interpreter python_interpreter = {
    "python", MARKERS, COUNT_OF(MARKERS), IMPORTS, COUNT_OF(IMPORTS), OLDEST, version_of, miscounts, plan,
};
