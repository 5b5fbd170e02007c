/* The markers of functions and lines, whichever interface their events come through. */
#include "runtime/programs/python/image/python.h"

struct attribute {
    const char *text;
    object_t owner;
};

/* The code keeps the string itself alive. */
static inline struct attribute read_attribute(object_t code, object_t key, bool is_wanted)
{
    struct attribute attribute = {0};
    object_t string = is_wanted ? python.PyObject_GetAttr(code, key) : NULL;
    attribute.text = is_wanted ? text_of(string, &attribute.owner) : "";
    if (string)
        python.Py_DecRef(string);
    return attribute;
}

void frame_fire(const struct interpreter *interpreter, enum python_service marker, object_t code, int line)
{
    struct attribute file = read_attribute(code, interpreter->filename_key, adapter_wants_operand(marker, 0));
    struct attribute name = read_attribute(code, interpreter->name_key, adapter_wants_operand(marker, 1));
    if (marker == PYTHON_ENTRY)
        STAP_PROBE3(python, function__entry, file.text, name.text, line);
    else if (marker == PYTHON_RETURN)
        STAP_PROBE3(python, function__return, file.text, name.text, line);
    else
        STAP_PROBE3(python, line, file.text, name.text, line);
    if (file.owner || name.owner) {
        python.Py_DecRef(file.owner);
        python.Py_DecRef(name.owner);
    }
}
