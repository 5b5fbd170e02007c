/* Functions and lines from Python 3.12, through sys.monitoring. That serves all threads, and six tools at
 * once. The adapter takes a tool number that is free, and moves to another if the program asks for that one.
 */
#include "runtime/programs/python/image/python.h"

enum {
    TOOLS = 6,
    NO_TOOL = -1,
};

/* Debuggers, coverage tools, profilers and optimisers are assigned 0, 1, 2 and 5. */
static const long PREFERRED_TOOLS[TOOLS] = {4, 3, 5, 2, 1, 0};

enum callback_kind {
    ON_ENTRY,
    ON_RETURN,
    ON_UNWIND,
    ON_LINE,
    ON_JUMP,
};

/* Python 3.13 drops the event of a frame's first line unless its start is monitored too. */
static const struct event {
    char name[sizeof "PY_RETURN"];
    uint32_t services; /* that need it */
    enum callback_kind callback;
} EVENTS[] = {
    {"PY_START", SERVICE(PYTHON_ENTRY) | SERVICE(PYTHON_LINE), ON_ENTRY},
    {"PY_RESUME", SERVICE(PYTHON_ENTRY) | SERVICE(PYTHON_LINE), ON_ENTRY},
    {"PY_THROW", SERVICE(PYTHON_ENTRY), ON_ENTRY},
    {"PY_RETURN", SERVICE(PYTHON_RETURN), ON_RETURN},
    {"PY_YIELD", SERVICE(PYTHON_RETURN), ON_RETURN},
    {"PY_UNWIND", SERVICE(PYTHON_RETURN), ON_UNWIND},
    {"LINE", SERVICE(PYTHON_LINE), ON_LINE},
    {"JUMP", SERVICE(PYTHON_LINE), ON_JUMP},
};

static const char NO_FREE_TOOL[] =
    "the program uses all six tools of sys.monitoring, which leaves none for the function and line markers";

/* NULL if the marker is not to fire. The program can call a callback itself, with anything. */
static inline const struct interpreter *listener(enum python_service marker, ptrdiff_t count, ptrdiff_t least)
{
    const struct interpreter *interpreter = interpreter_current();
    return count >= least && adapter_services() & SERVICE(marker) ? interpreter : NULL;
}

static int line_at(object_t code, object_t offset)
{
    return python.PyCode_Addr2Line(code, (int)python.PyLong_AsLong(offset));
}

/* The arguments start with the code and an offset in it. */
static inline object_t on_function(enum python_service marker, const object_t *arguments, ptrdiff_t count)
{
    const struct interpreter *interpreter = listener(marker, count, 2);
    if (interpreter)
        frame_fire(interpreter, marker, arguments[0],
                   frame_wants_line(marker) ? line_at(arguments[0], arguments[1]) : 0);
    return callback_result();
}

static object_t on_entry(object_t self, const object_t *arguments, ptrdiff_t count)
{
    (void)self;
    return on_function(PYTHON_ENTRY, arguments, count);
}

static object_t on_return(object_t self, const object_t *arguments, ptrdiff_t count)
{
    (void)self;
    return on_function(PYTHON_RETURN, arguments, count);
}

/* This event's offset is not that of the instruction that raised. The exception has made a frame object
 * already. */
static object_t on_unwind(object_t self, const object_t *arguments, ptrdiff_t count)
{
    (void)self;
    const struct interpreter *interpreter = listener(PYTHON_RETURN, count, 2);
    object_t frame = interpreter && frame_wants_line(PYTHON_RETURN) ? python.PyEval_GetFrame() : NULL;
    if (interpreter)
        frame_fire(interpreter, PYTHON_RETURN, arguments[0], frame ? python.PyFrame_GetLineNumber(frame) : 0);
    return callback_result();
}

static object_t on_line(object_t self, const object_t *arguments, ptrdiff_t count)
{
    (void)self;
    const struct interpreter *interpreter = listener(PYTHON_LINE, count, 2);
    if (interpreter)
        frame_fire(interpreter, PYTHON_LINE, arguments[0], (int)python.PyLong_AsLong(arguments[1]));
    return callback_result();
}

/* A loop within one line runs that line again, and there is no event of a line for that. */
static object_t on_jump(object_t self, const object_t *arguments, ptrdiff_t count)
{
    (void)self;
    const struct interpreter *interpreter = listener(PYTHON_LINE, count, 3);
    if (interpreter && python.PyLong_AsLong(arguments[2]) <= python.PyLong_AsLong(arguments[1])) {
        int line = line_at(arguments[0], arguments[2]);
        if (line >= 0 && line == line_at(arguments[0], arguments[1]))
            frame_fire(interpreter, PYTHON_LINE, arguments[0], line);
    }
    return callback_result();
}

static object_t callback_for(const struct event *event)
{
    static struct method methods[COUNT_OF(EVENTS)];
    callback_t callback = event->callback == ON_ENTRY    ? on_entry
                          : event->callback == ON_RETURN ? on_return
                          : event->callback == ON_UNWIND ? on_unwind
                          : event->callback == ON_LINE   ? on_line
                                                         : on_jump;
    return callback_new(&methods[event - EVENTS], "tscript", callback, NULL);
}

/* Returns the event's bit, or 0 on failure. */
static long register_event(const struct interpreter *interpreter, const struct event *event, bool is_wanted)
{
    object_t monitoring = interpreter->use_tool_id.module;
    object_t names = python.PyObject_GetAttrString(monitoring, "events");
    object_t bit = names ? python.PyObject_GetAttrString(names, event->name) : NULL;
    object_t callback = !bit ? NULL : is_wanted ? callback_for(event) : callback_result();
    object_t former = callback ? python.PyObject_CallMethod(monitoring, "register_callback", "lOO",
                                                            interpreter->tool, bit, callback)
                               : NULL;
    long result = former ? python.PyLong_AsLong(bit) : 0;
    python.PyErr_Clear();
    python.Py_DecRef(former);
    python.Py_DecRef(callback);
    python.Py_DecRef(bit);
    python.Py_DecRef(names);
    return result;
}

static void give_up_tool(struct interpreter *interpreter)
{
    object_t monitoring = interpreter->use_tool_id.module;
    succeeded(python.PyObject_CallMethod(monitoring, "set_events", "li", interpreter->tool, 0));
    for (const struct event *event = EVENTS; event < EVENTS + COUNT_OF(EVENTS); event++)
        if (interpreter->monitored & event->services)
            register_event(interpreter, event, false);
    succeeded(python.PyObject_CallMethod(monitoring, "free_tool_id", "l", interpreter->tool));
    interpreter->monitored = 0;
}

static bool claim_tool(const struct interpreter *interpreter, long tool)
{
    object_t arguments = python.Py_BuildValue("(ls)", tool, "tscript");
    bool ok = succeeded(arguments ? python.PyObject_Call(interpreter->use_tool_id.original, arguments, NULL)
                                  : NULL);
    python.Py_DecRef(arguments);
    return ok;
}

static void take_tool(struct interpreter *interpreter, uint32_t services, long shunned)
{
    const long *tool = PREFERRED_TOOLS;
    while (tool < PREFERRED_TOOLS + TOOLS && (*tool == shunned || !claim_tool(interpreter, *tool)))
        tool++;
    if (tool == PREFERRED_TOOLS + TOOLS) {
        adapter_fail(NO_FREE_TOOL);
        return;
    }
    interpreter->tool = *tool;
    interpreter->monitored = services;
    long events = 0;
    bool ok = true;
    for (const struct event *event = EVENTS; ok && event < EVENTS + COUNT_OF(EVENTS); event++) {
        if (services & event->services) {
            long bit = register_event(interpreter, event, true);
            events |= bit;
            ok = bit;
        }
    }
    if (!ok || !succeeded(python.PyObject_CallMethod(interpreter->use_tool_id.module, "set_events", "ll",
                                                     *tool, events)))
        adapter_fail("sys.monitoring refused the callbacks for the function and line markers");
}

static object_t on_use_tool_id(object_t original, object_t arguments, object_t keywords)
{
    struct interpreter *interpreter = interpreter_current();
    object_t number = python.PyTuple_GetItem(arguments, 0);
    long tool = number ? python.PyLong_AsLong(number) : NO_TOOL;
    python.PyErr_Clear();
    if (interpreter && interpreter->monitored && tool == interpreter->tool &&
        interpreter_begin_update(interpreter)) {
        uint32_t services = interpreter->monitored;
        give_up_tool(interpreter);
        take_tool(interpreter, services, tool);
        interpreter_end_update(interpreter);
    }
    return python.PyObject_Call(original, arguments, keywords);
}

bool monitoring_serve(struct interpreter *interpreter, uint32_t services)
{
    static const char NAME[] = "use_tool_id";
    static struct method method;
    services &= FRAME_SERVICES;
    if (adapter.version < FIRST_WITH_MONITORING || services == interpreter->monitored)
        return true;
    if (interpreter->monitored)
        give_up_tool(interpreter);
    if (!services)
        stand_in_remove(&interpreter->use_tool_id, NAME);
    else if (stand_in_add(&interpreter->use_tool_id, python.PySys_GetObject("monitoring"), &method, NAME,
                          on_use_tool_id))
        take_tool(interpreter, services, NO_TOOL);
    else
        return false;
    return true;
}
