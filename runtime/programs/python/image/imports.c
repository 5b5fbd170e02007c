/* The markers of imports. Python's own are around its call of importlib's _find_and_load(), which it looks up
 * each time. */
#include "runtime/programs/python/image/python.h"

/* importlib.import_module() calls it too, without markers, and with this function as the second argument. */
static bool is_from_importlib(const struct interpreter *interpreter, object_t importer)
{
    object_t own = python.PyObject_GetAttrString(interpreter->find_and_load.module, "_gcd_import");
    return succeeded(own) && own == importer;
}

static object_t on_import(object_t original, object_t arguments, object_t keywords)
{
    const struct interpreter *interpreter = interpreter_current();
    object_t importer = python.PyTuple_GetItem(arguments, 1);
    python.PyErr_Clear();
    bool fires = interpreter && importer && adapter_services() & IMPORT_SERVICES &&
                 !is_from_importlib(interpreter, importer);
    object_t owner = NULL;
    const char *name = fires ? text_of(python.PyTuple_GetItem(arguments, 0), &owner) : NULL;
    if (fires)
        STAP_PROBE1(python, import__find__load__start, name);
    object_t module = python.PyObject_Call(original, arguments, keywords);
    int found = module != NULL;
    if (fires)
        STAP_PROBE2(python, import__find__load__done, name, found);
    python.Py_DecRef(owner);
    return module;
}

bool imports_serve(struct interpreter *interpreter, uint32_t services)
{
    static const char NAME[] = "_find_and_load";
    static struct method method;
    if (services & IMPORT_SERVICES)
        return stand_in_add(&interpreter->find_and_load, loaded_module("_frozen_importlib"), &method, NAME,
                            on_import);
    stand_in_remove(&interpreter->find_and_load, NAME);
    return true;
}
