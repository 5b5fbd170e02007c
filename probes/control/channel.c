/* procfs("NAME").read and .write, input.char and input.line: the ways to talk to a running script.
 *
 * Each is a timer with a name, at whose turns the controller looks for something to do.
 * runtime/control/channels.c has that side. */
#include <string.h>

#include "lang/syntax/unparse.h"
#include "probes/prologue.h"
#include "support/system/clock.h"

#define PERIOD (20 * MILLISECOND)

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
    const char *way = site_of(handler)->attachment.group;
    if (strcmp(way, "read") == 0)
        rewrite_answers(probes, handler->body);
    else if (strcmp(way, "write") != 0)
        prologue_add(program, handler, arena_printf(probes->arena, "%s = __site(0)", way));
}

static struct node *read_variable(struct probes *probes, struct site *site, struct node *expression,
                                  struct problem *problem)
{
    if (is_value(expression) && strcmp(site->attachment.group, "write") == 0)
        return builtin_call(probes, expression->span, "__site",
                            node_number(probes->arena, expression->span, 0), NULL);
    if (is_value(expression) && strcmp(site->attachment.group, "read") == 0)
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
    struct site *site =
        site_add(probes, &channel_family, sizeof *site, point_text(probes->arena, point), PROBE_TIMER, found);
    site->attachment.number = PERIOD;
    site->attachment.group = point->components.items[1].name;
    site->attachment.name = file ? file->text : "command";
    site->add_prologue = add_prologue;
    if (is_input)
        site->attachment.name = ".input";
    else
        vector_push(probes->arena, &site->variables, (struct probe_variable){"$value", TYPE_STRING, NULL});
}

#define FORMS(file) file ".read", file ".read.maxsize(...)", file ".write"

static const char *const SHAPES[] = {FORMS("procfs(...)"), FORMS("procfs"), "input.char", "input.line", NULL};

const struct family channel_family = {SHAPES, resolve, read_variable};
