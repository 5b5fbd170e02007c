/* procfs("NAME").read and .write, input.char and input.line: the ways to talk to a running script.
 * runtime/control/channels.c has the other side. */
#include <string.h>

#include "lang/syntax/unparse.h"
#include "probes/prologue.h"

/* As a point spells them. The last two are also the names of their variables. */
static const char *const WAYS[CHANNEL_WAYS] = {
    [CHANNEL_READ] = "read", [CHANNEL_WRITE] = "write", [CHANNEL_CHAR] = "char", [CHANNEL_LINE] = "line"};

static bool is_value(const struct node *node)
{
    return node && node->kind == NODE_CONTEXT && strcmp(node->text, "$value") == 0;
}

/* The answer grows in the controller, so it may be longer than any string. */
static void rewrite_answers(struct probes *probes, struct node *node)
{
    if (!node)
        return;
    vector_each(child, &node->children)
        rewrite_answers(probes, *child);
    if (node->kind == NODE_ASSIGN && is_value(node_child(node, 0)) &&
        (node->operation == OP_NONE || node->operation == OP_CONCATENATE))
        *node =
            *builtin_call(probes, node->span, "__answer", node_child(node, 1),
                          node_number(probes->arena, node->span, node->operation == OP_CONCATENATE), NULL);
}

static void add_prologue(struct probes *probes, struct program *program, struct routine *handler)
{
    enum channel_way way = site_of(handler)->attachment.channel.way;
    if (way == CHANNEL_READ)
        rewrite_answers(probes, handler->body);
    else if (way != CHANNEL_WRITE)
        prologue_add(program, handler, arena_printf(probes->arena, "%s = __site(@__SITE_NAME)", WAYS[way]));
}

static struct node *read_variable(struct probes *probes, struct site *site, struct node *expression,
                                  struct problem *problem)
{
    if (is_value(expression) && site->attachment.channel.way == CHANNEL_WRITE)
        return builtin_call(probes, expression->span, "__site",
                            node_number(probes->arena, expression->span, 0), NULL);
    if (is_value(expression) && site->attachment.channel.way == CHANNEL_READ)
        problem_describe(problem, "here $value can only be set, with = or .=");
    return NULL;
}

static void resolve(struct probes *probes, const struct point *point, const char *shape, binding_list *found,
                    struct problem *problem)
{
    bool is_input = *shape == 'i';
    const struct node *file = point_argument(point, "procfs");
    if (file &&
        (file->kind != NODE_STRING || !*file->text || *file->text == '.' || strchr(file->text, '/'))) {
        problem_describe(problem, "procfs takes the name of a file, with no '/' and no leading '.'");
        return;
    }
    struct site *site = site_add(probes, &channel_family, sizeof *site, point_text(probes->arena, point),
                                 PROBE_CHANNEL, found);
    for (size_t way = 0; way < CHANNEL_WAYS; way++)
        if (strcmp(WAYS[way], point->components.items[point_argument(point, "umask") ? 2 : 1].name) == 0)
            site->attachment.channel.way = way;
    site->attachment.channel.file = is_input ? "" : file ? file->text : "command";
    site->add_prologue = add_prologue;
    if (!is_input)
        vector_push(probes->arena, &site->variables, (struct probe_variable){"$value", TYPE_STRING, NULL});
}

/* The files are in a private folder, so a umask changes nothing. */
#define WAYS_OF(file) file ".read", file ".read.maxsize(...)", file ".write"
#define FORMS(file) WAYS_OF(file), WAYS_OF(file ".umask(...)")

static const char *const SHAPES[] = {FORMS("procfs(...)"), FORMS("procfs"), "input.char", "input.line", NULL};

const struct family channel_family = {SHAPES, resolve, read_variable};
