#include "trace/ctf/babeltrace.h"

#include <dlfcn.h>
#include <fnmatch.h>
#include <string.h>

#include "support/map.h"
#include "support/system/portable.h"
#include "trace/ctf/survey.h"

static const char INSTALL[] = "install the package libbabeltrace2-0";

struct babeltrace bt;

static bool load(struct problem *problem)
{
#define NAME_OF(name) "bt_" #name,
    static const char *const NAMES[] = {BABELTRACE_FUNCTIONS(NAME_OF)};
    void *addresses[COUNT_OF(NAMES)];
    _Static_assert(sizeof addresses == sizeof bt, "one pointer for each name");
    void *library = dlopen("libbabeltrace2.so.0", RTLD_NOW);
    for (size_t i = 0; i < COUNT_OF(NAMES); i++)
        if (!library || !(addresses[i] = dlsym(library, NAMES[i])))
            return problem_set(problem, "reading CTF needs libbabeltrace2: %s; %s", dlerror(), INSTALL);
    memcpy(&bt, (const void *)addresses, sizeof bt);
    return true;
}

/* The library knows only the folder where Debian keeps plugins. */
static const bt_plugin *find_plugin(struct arena *arena, const char *name)
{
    const bt_plugin *plugin = NULL;
    const bt_plugin_set *set = NULL;
    const char *folder = portable_folder(arena);
    if (!folder)
        bt.plugin_find(name, BT_FALSE, BT_FALSE, BT_TRUE, BT_TRUE, BT_FALSE, &plugin);
    else if (bt.plugin_find_all_from_file(arena_printf(arena, "%s/babeltrace-plugin-%s.so", folder, name),
                                          BT_FALSE, &set) == BT_PLUGIN_FIND_ALL_FROM_FILE_STATUS_OK)
        bt.plugin_get_ref(plugin = bt.plugin_set_borrow_plugin_by_index_const(set, 0));
    bt.plugin_set_put_ref(set);
    return plugin;
}

const bt_plugin *babeltrace_plugin(const char *name, struct problem *problem)
{
    /* Like the library, a plugin is loaded once and stays. */
    static struct arena arena;
    static struct map plugins;
    if (!bt.graph_create && !load(problem))
        return NULL;
    const bt_plugin *plugin = map_get(&plugins, name);
    if (plugin || (plugin = find_plugin(&arena, name))) {
        map_put(&arena, &plugins, name, (void *)plugin);
        return plugin;
    }
    problem_describe(problem, "libbabeltrace2 lacks its plugin '%s'; %s", name, INSTALL);
    return NULL;
}

bool babeltrace_has_error(void)
{
    const bt_error *error = bt.current_thread_take_error();
    if (error)
        bt.current_thread_move_error(error);
    return error;
}

char *babeltrace_take_cause(struct arena *arena)
{
    const bt_error *error = bt.current_thread_take_error();
    char *cause = arena_printf(arena, "%s",
                               error && bt.error_get_cause_count(error)
                                   ? bt.error_cause_get_message(bt.error_borrow_cause_by_index(error, 0))
                                   : "");
    if (error)
        bt.error_release(error);
    return cause;
}

/* After its sentence comes a list of NAME=VALUE, for the library's authors. */
const char *babeltrace_reword(struct arena *arena, const char *cause)
{
    static const char *const PLAINER[][2] = {
        {"Cannot create trace for*", "its metadata is not valid, or a stream has a bad first packet"},
        {"Failed to index*", "a stream is cut short, or a packet has a bad header"},
        {"*timestamp is less than*", "its time goes backwards"},
        {"", "it cannot be decoded"},
    };
    for (size_t i = 0; i < COUNT_OF(PLAINER); i++)
        cause = fnmatch(PLAINER[i][0], cause, 0) == 0 ? PLAINER[i][1] : cause;
    const char *end = strchrnul(cause, '=');
    while (*end && end > cause && strncmp(end, ": ", 2) != 0)
        end--;
    return end > cause ? arena_text(arena, cause, (size_t)(end - cause)) : cause;
}

bool babeltrace_failed(const char *folder, struct problem *problem)
{
    struct arena arena = {0};
    const char *cause = babeltrace_take_cause(&arena);
    /* As versions 2.1 and 2.0 say it. */
    if (fnmatch("@(Expecting *clock class|Cannot find the youngest)*", cause, FNM_EXTMATCH) == 0)
        problem_describe(
            problem,
            "the traces in '%s' have unrelated clocks, so they cannot be merged; name the folder of one",
            folder);
    else
        problem_describe(problem, "the trace in '%s' is damaged: %s", folder,
                         babeltrace_reword(&arena, cause));
    arena_free(&arena);
    return false;
}

const bt_component_source *babeltrace_add_source(bt_graph *graph, const bt_plugin *ctf, const char *kind,
                                                 const char *input)
{
    bt_value *parameters = bt.value_map_create();
    bt_value *inputs;
    const bt_component_source *source;
    bool ok = parameters && !bt.value_map_insert_empty_array_entry(parameters, "inputs", &inputs) &&
              !bt.value_array_append_string_element(inputs, input) &&
              !bt.graph_add_source_component(graph,
                                             bt.plugin_borrow_source_component_class_by_name_const(ctf, kind),
                                             input, parameters, BT_LOGGING_LEVEL_NONE, &source);
    bt.value_put_ref(parameters);
    return ok ? source : NULL;
}

static bool add_trace(bt_graph *graph, const bt_plugin *ctf, const bt_component_filter *muxer,
                      const char *path)
{
    const bt_component_source *source = babeltrace_add_source(graph, ctf, "fs", path);
    bool ok = source;
    /* The muxer always has one free port, its last. */
    for (uint64_t i = 0; ok && i < bt.component_source_get_output_port_count(source); i++)
        ok = !bt.graph_connect_ports(graph, bt.component_source_borrow_output_port_by_index_const(source, i),
                                     bt.component_filter_borrow_input_port_by_index_const(
                                         muxer, bt.component_filter_get_input_port_count(muxer) - 1),
                                     NULL);
    return ok;
}

static bt_graph *build_graph(struct arena *arena, const struct survey *survey, const bt_port_output **port,
                             struct problem *problem)
{
    const text_list *traces = &survey->traces;
    const bt_plugin *ctf = babeltrace_plugin("ctf", problem);
    const bt_plugin *utilities = ctf ? babeltrace_plugin("utils", problem) : NULL;
    if (!utilities)
        return NULL;
    /* The library reads CTF 2 only with version 1 of the protocol between its components. */
    uint64_t protocol = survey->of_version_2 != NULL;
    if (protocol > bt.get_maximal_mip_version()) {
        problem_describe(
            problem,
            "the trace in '%s' is CTF 2, which takes libbabeltrace2 2.1 or later, and this machine has 2.0",
            survey->of_version_2);
        return NULL;
    }
    bt_graph *graph = bt.graph_create(protocol);
    const bt_component_filter *muxer;
    const char *path = traces->items[0];
    bool ok = graph && !bt.graph_add_filter_component(
                           graph, bt.plugin_borrow_filter_component_class_by_name_const(utilities, "muxer"),
                           "muxer", NULL, BT_LOGGING_LEVEL_NONE, &muxer);
    for (size_t i = 0; ok && i < traces->count; i++)
        ok = add_trace(graph, ctf, muxer, path = traces->items[i]);
    if (!ok) {
        babeltrace_failed(path, problem);
        survey_blame_stray_file(arena, path, problem);
        bt.graph_put_ref(graph);
        return NULL;
    }
    *port = bt.component_filter_borrow_output_port_by_index_const(muxer, 0);
    return graph;
}

bt_graph *babeltrace_open(const char *folder, const bt_port_output **port, struct problem *problem)
{
    struct arena arena = {0};
    struct survey survey;
    bt_graph *graph =
        survey_folder(&arena, folder, &survey, problem) ? build_graph(&arena, &survey, port, problem) : NULL;
    arena_free(&arena);
    return graph;
}

bool babeltrace_connect_sink(bt_graph *graph, const bt_port_output *port, const bt_component_sink *sink)
{
    return !bt.graph_connect_ports(graph, port, bt.component_sink_borrow_input_port_by_index_const(sink, 0),
                                   NULL);
}
