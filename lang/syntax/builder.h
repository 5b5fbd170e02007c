/* What the grammar's actions call: tree building, and the wording of syntax errors. */
#pragma once

#include "lang/syntax/token.h"

struct parser {
    struct arena *arena;
    struct diagnostics *diagnostics;
    token_list tokens;
    size_t next;
    struct token end;
    struct unit *unit;
    bool in_private;
};

const struct token *parser_next_token(struct parser *parser);
/* After a syntax error at the token `lookahead`, moves on to the next declaration. */
void parser_skip_declaration(struct parser *parser, int lookahead);
void parser_report_syntax(struct parser *parser, const text_list *expected);
void parser_report_depth(struct parser *parser, struct span span);

struct node *build_node(struct parser *parser, enum node_kind kind, struct span span, struct node **children,
                        size_t count);
/* `arguments` and `keys` are blocks that hold the list. */
struct node *build_call(enum node_kind kind, const struct token *name, struct span span,
                        struct node *arguments);
struct node *build_index(struct parser *parser, enum node_kind kind, struct span span, struct node *base,
                         const struct node *keys);
struct node *build_prefix(struct parser *parser, struct span span, enum operation operation,
                          struct node *operand);
struct node *build_sort_extractor(struct parser *parser, struct node *array, const struct token *extractor);
struct node *build_foreach(struct parser *parser, struct node *loop);
enum type build_type(struct parser *parser, const struct token *name);
int64_t build_size(struct parser *parser, const struct token *number);

point_list points_single(struct parser *parser, const struct token *name, struct node *argument);
point_list points_append(struct parser *parser, point_list first, point_list second);
point_list points_product(struct parser *parser, point_list heads, point_list tails);
point_list points_qualify(struct parser *parser, point_list points, struct span span, bool optional,
                          bool sufficient, struct node *condition);

void declare_probe(struct parser *parser, struct span span, const point_list *names, const point_list *points,
                   struct node *body, struct node *epilogue);
void declare_function(struct parser *parser, struct function_declaration function);
void declare_global(struct parser *parser, const struct token *name, bool wraps, int64_t size,
                    struct node *initial);
