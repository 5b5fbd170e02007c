/* The grammar.
 *
 * Semicolons are optional: a statement ends at the first token that cannot extend it. Every conflict below
 * is a choice between ending and extending, and bison's default, to shift, is that rule. */

%code requires {
#include "lang/syntax/token.h"

struct parser;
}

%code {
#include "lang/syntax/builder.h"

#define YYMAXDEPTH 10000
#define YYLLOC_DEFAULT(whole, parts, count) \
    ((whole) = (count) ? span_join(YYRHSLOC(parts, 1), YYRHSLOC(parts, count)) : YYRHSLOC(parts, 0))
#define ARENA (parser->arena)
#define NODE(kind, span, ...) \
    build_node(parser, kind, span, (struct node *[]){__VA_ARGS__}, COUNT_OF(((struct node *[]){__VA_ARGS__})))
#define OPERATION(kind, token, left, right) node_operation(ARENA, kind, (enum operation)(token)->number, left, right)

static int script_lex(SCRIPT_STYPE *value, struct span *span, struct parser *parser);
static void script_error(const struct span *span, struct parser *parser, const char *message);
}

%define api.pure full
%define api.prefix {script_}
%define api.token.prefix {TOKEN_}
%define api.location.type {struct span}
%define parse.error custom
%define parse.lac full
%locations
%param {struct parser *parser}
%expect 29

%union {
    const struct token *token;
    struct node *node;
    point_list points;
    parameter_list parameters;
    int64_t number;
    enum type type;
}

%token END 0 "the end of the script"
%token <token> NAME "a name" NUMBER "a number" STRING "a string" CONTEXT "a $variable" AT "an @name"
%token <token> FLOAT "a float" EMBEDDED "embedded C" DESCRIBE "'$'"
%token <token> ASSIGN "an assignment" ADD_ASSIGN "'+='" STEP "'++' or '--'" SHIFT "a shift" COMPARE "a comparison"
%token <token> MATCH "'=~'" AND "'&&'" OR "'||'" '=' '+' '-' '*' '/' '%' '&' '|' '^' '.' '!' '~'
%token PROBE "'probe'" GLOBAL "'global'" FUNCTION "'function'" PRIVATE "'private'" IF "'if'" ELSE "'else'"
%token FOR "'for'" FOREACH "'foreach'" WHILE "'while'" IN "'in'" LIMIT "'limit'" BREAK "'break'"
%token CONTINUE "'continue'" NEXT "'next'" RETURN "'return'" DELETE "'delete'" TRY "'try'" CATCH "'catch'"
%token ARROW "'->'" CHOICE "'{' of a choice"
/* These never reach the parser. */
%token ARGUMENT OPEN THEN OTHERWISE CLOSE INVALID

%type <node> block statements statement simple_statement expression optional_expression postfix primary literal
%type <node> arguments argument_list index_list index array condition catch_variable
%type <node> function_body embedded foreach_keys key_list sorted_key foreach_source limit
%type <points> points point components component
%type <parameters> parameters parameter_list
%type <number> privacy wrapping size priority direction signed_number
%type <type> type

%right '=' ASSIGN ADD_ASSIGN
%precedence '?'
%left OR
%left AND
%left '|'
%left '^'
%left '&'
%precedence IN
%left COMPARE MATCH
%left SHIFT
%left '.'
%left '+' '-'
%left '*' '/' '%'
%precedence PREFIX

%%

script
    : %empty
    | script declaration
    | script ';'
    | script embedded { vector_push(ARENA, &parser->unit->embedded, $2); }
    | script error { parser_skip_declaration(parser, yychar); yyclearin; yyerrok; }
    ;

declaration
    : PROBE points block                   { declare_probe(parser, @$, NULL, &$2, $3, NULL); }
    | PROBE points '=' points block        { declare_probe(parser, @$, &$2, &$4, $5, NULL); }
    | PROBE points '=' points block ',' block { declare_probe(parser, @$, &$2, &$4, $5, $7); }
    | PROBE points ADD_ASSIGN points block { declare_probe(parser, @$, &$2, &$4, NULL, $5); }
    | privacy GLOBAL { parser->in_private = $1; } globals
    | privacy FUNCTION NAME type '(' parameters ')' priority function_body {
        declare_function(parser, (struct function_declaration){$3->text, @3, $1, $4, $8, $6, $9, NULL});
    }
    ;

function_body
    : block
    | embedded {
        $1->number = EMBEDDED_BODY;
        $$ = NODE(NODE_BLOCK, @$, NODE(NODE_RETURN, @$, $1));
    }
    ;
embedded: EMBEDDED { $$ = node_named(ARENA, NODE_EMBEDDED, @$, $1->text); } ;

privacy: %empty { $$ = false; } | PRIVATE { $$ = true; } ;

globals: global | globals ',' global ;

global
    : NAME wrapping size { declare_global(parser, $1, $2, $3, NULL); }
    | NAME '=' literal   { declare_global(parser, $1, false, 0, $3); }
    | NAME '=' FLOAT     { declare_global(parser, $1, false, 0, node_float(ARENA, @3, $3->text)); }
    | NAME '=' '-' FLOAT { declare_global(parser, $1, false, 0, node_float(ARENA, @4, arena_printf(ARENA, "-%s", $4->text))); }
    ;

wrapping: %empty { $$ = false; } | '%' { $$ = true; } ;
size: %empty { $$ = 0; } | '[' NUMBER ']' { $$ = build_size(parser, $2); } ;
priority: %empty { $$ = 1; } | ':' signed_number { $$ = $2; } ;
type: %empty { $$ = TYPE_UNKNOWN; } | ':' NAME { $$ = build_type(parser, $2); } ;

parameters: %empty { $$ = (parameter_list){0}; } | parameter_list ;

parameter_list
    : NAME type                    { $$ = (parameter_list){0}; vector_push(ARENA, &$$, (struct parameter){$1->text, @1, $2}); }
    | parameter_list ',' NAME type { $$ = $1; vector_push(ARENA, &$$, (struct parameter){$3->text, @3, $4}); }
    ;

signed_number: NUMBER { $$ = $1->number; } | '-' NUMBER { $$ = (int64_t)-(uint64_t)$2->number; } ;

literal
    : signed_number { $$ = node_number(ARENA, @$, $1); }
    | STRING        { $$ = node_named(ARENA, NODE_STRING, @$, $1->text); }
    ;

points: point | points ',' point { $$ = points_append(parser, $1, $3); } ;

point
    : components condition     { $$ = points_qualify(parser, $1, @1, false, false, $2); }
    | components '?' condition { $$ = points_qualify(parser, $1, @1, true, false, $3); }
    | components '!' condition { $$ = points_qualify(parser, $1, @1, true, true, $3); }
    ;

condition: %empty { $$ = NULL; } | IF '(' expression ')' { $$ = $3; } ;

components: component | components '.' component { $$ = points_product(parser, $1, $3); } ;

component
    : NAME                 { $$ = points_single(parser, $1, NULL); }
    | NAME '(' literal ')' { $$ = points_single(parser, $1, $3); }
    | CHOICE points '}'    { $$ = $2; }
    ;

block: '{' statements '}' { $$ = $2; $$->span = @$; } ;

statements
    : %empty               { $$ = node_new(ARENA, NODE_BLOCK, @$); }
    | statements statement { $$ = node_add(ARENA, $1, $2); }
    ;

statement
    : ';' { $$ = node_new(ARENA, NODE_BLOCK, @$); }
    | block
    | simple_statement
    | simple_statement ';'
    | IF '(' expression ')' statement                { $$ = NODE(NODE_IF, @1, $3, $5, NULL); }
    | IF '(' expression ')' statement ELSE statement { $$ = NODE(NODE_IF, @1, $3, $5, $7); }
    | WHILE '(' expression ')' statement             { $$ = NODE(NODE_LOOP, @1, NULL, $3, NULL, $5); }
    | FOR '(' optional_expression ';' optional_expression ';' optional_expression ')' statement {
        $$ = NODE(NODE_LOOP, @1, $3, $5, $7, $9);
    }
    | FOREACH '(' foreach_keys IN foreach_source limit ')' statement {
        $$ = build_foreach(parser, NODE(NODE_FOREACH, @1, NULL, $3, $5, $6, $8));
    }
    | FOREACH '(' sorted_key '=' foreach_keys IN foreach_source limit ')' statement {
        $$ = build_foreach(parser, NODE(NODE_FOREACH, @1, $3, $5, $7, $8, $10));
    }
    | TRY block CATCH catch_variable block { $$ = NODE(NODE_TRY, @1, $2, $4, $5); }
    ;

simple_statement
    : expression
    | DELETE postfix    { $$ = NODE(NODE_DELETE, @$, $2); }
    | RETURN            { $$ = NODE(NODE_RETURN, @$, NULL); }
    | RETURN expression { $$ = NODE(NODE_RETURN, @$, $2); }
    | NEXT              { $$ = node_new(ARENA, NODE_NEXT, @$); }
    | BREAK             { $$ = node_new(ARENA, NODE_BREAK, @$); }
    | CONTINUE          { $$ = node_new(ARENA, NODE_CONTINUE, @$); }
    ;

catch_variable: %empty { $$ = NULL; } | '(' NAME ')' { $$ = node_named(ARENA, NODE_VARIABLE, @2, $2->text); } ;

foreach_keys: sorted_key { $$ = NODE(NODE_BLOCK, @$, $1); } | '[' key_list ']' { $$ = $2; $$->span = @$; } ;
key_list: sorted_key { $$ = NODE(NODE_BLOCK, @$, $1); } | key_list ',' sorted_key { $$ = node_add(ARENA, $1, $3); } ;
sorted_key: NAME direction { $$ = node_named(ARENA, NODE_VARIABLE, @1, $1->text); $$->sort_direction = (int)$2; } ;
direction: %empty { $$ = 0; } | '+' { $$ = 1; } | '-' { $$ = -1; } ;

foreach_source
    : array direction      { $$ = $1; $$->sort_direction = (int)$2; }
    | array AT direction   { $$ = $1; $$->sort_direction = (int)$3; $$ = build_sort_extractor(parser, $$, $2); }
    | AT '(' arguments ')' direction { $$ = build_call(NODE_AT, $1, @$, $3); $$->sort_direction = (int)$5; }
    ;

limit: %empty { $$ = NULL; } | LIMIT expression { $$ = $2; } ;

array
    : NAME                    { $$ = node_named(ARENA, NODE_VARIABLE, @$, $1->text); }
    | NAME '[' index_list ']' { $$ = build_index(parser, NODE_INDEX, @$, node_named(ARENA, NODE_VARIABLE, @1, $1->text), $3); }
    ;

optional_expression: %empty { $$ = NULL; } | expression ;

expression
    : postfix
    | expression '=' expression        { $$ = OPERATION(NODE_ASSIGN, $2, $1, $3); }
    | expression ASSIGN expression     { $$ = OPERATION(NODE_ASSIGN, $2, $1, $3); }
    | expression ADD_ASSIGN expression { $$ = OPERATION(NODE_ASSIGN, $2, $1, $3); }
    | expression '?' expression ':' expression %prec '=' { $$ = NODE(NODE_CONDITIONAL, @$, $1, $3, $5); }
    | expression OR expression         { $$ = OPERATION(NODE_BINARY, $2, $1, $3); }
    | expression AND expression        { $$ = OPERATION(NODE_BINARY, $2, $1, $3); }
    | expression '|' expression        { $$ = OPERATION(NODE_BINARY, $2, $1, $3); }
    | expression '^' expression        { $$ = OPERATION(NODE_BINARY, $2, $1, $3); }
    | expression '&' expression        { $$ = OPERATION(NODE_BINARY, $2, $1, $3); }
    | expression COMPARE expression    { $$ = OPERATION(NODE_BINARY, $2, $1, $3); }
    | expression MATCH expression      { $$ = OPERATION(NODE_MATCH, $2, $1, $3); }
    | expression SHIFT expression      { $$ = OPERATION(NODE_BINARY, $2, $1, $3); }
    | expression '.' expression        { $$ = OPERATION(NODE_BINARY, $2, $1, $3); }
    | expression '+' expression        { $$ = OPERATION(NODE_BINARY, $2, $1, $3); }
    | expression '-' expression        { $$ = OPERATION(NODE_BINARY, $2, $1, $3); }
    | expression '*' expression        { $$ = OPERATION(NODE_BINARY, $2, $1, $3); }
    | expression '/' expression        { $$ = OPERATION(NODE_BINARY, $2, $1, $3); }
    | expression '%' expression        { $$ = OPERATION(NODE_BINARY, $2, $1, $3); }
    | expression IN NAME {
        $$ = NODE(NODE_IN, @$, node_named(ARENA, NODE_VARIABLE, @3, $3->text), $1);
    }
    | '[' index_list ']' IN NAME {
        $$ = build_index(parser, NODE_IN, @$, node_named(ARENA, NODE_VARIABLE, @5, $5->text), $2);
    }
    | '+' expression %prec PREFIX  { $$ = build_prefix(parser, @$, OP_ADD, $2); }
    | '-' expression %prec PREFIX  { $$ = build_prefix(parser, @$, OP_SUBTRACT, $2); }
    | '!' expression %prec PREFIX  { $$ = build_prefix(parser, @$, OP_NOT, $2); }
    | '~' expression %prec PREFIX  { $$ = build_prefix(parser, @$, OP_COMPLEMENT, $2); }
    | '&' expression %prec PREFIX  { $$ = build_prefix(parser, @$, OP_ADDRESS, $2); }
    | STEP expression %prec PREFIX { $$ = OPERATION(NODE_ASSIGN, $1, $2, node_number(ARENA, @1, 1)); $$->span = @$; }
    ;

postfix
    : primary
    | postfix '[' index_list ']' { $$ = build_index(parser, NODE_INDEX, @$, $1, $3); }
    | postfix ARROW NAME         { $$ = NODE(NODE_MEMBER, @$, $1); $$->text = $3->text; }
    | postfix DESCRIBE           { $$ = NODE(NODE_MEMBER, @$, $1); $$->text = $2->text; }
    | postfix STEP               { $$ = OPERATION(NODE_POSTFIX, $2, $1, node_number(ARENA, @2, 1)); }
    ;

primary
    : NUMBER                 { $$ = node_number(ARENA, @$, $1->number); }
    | FLOAT                  { $$ = node_float(ARENA, @$, $1->text); }
    | STRING                 { $$ = node_named(ARENA, NODE_STRING, @$, $1->text); }
    | NAME                   { $$ = node_named(ARENA, NODE_VARIABLE, @$, $1->text); }
    | CONTEXT                { $$ = node_named(ARENA, NODE_CONTEXT, @$, $1->text); }
    | AT                     { $$ = node_named(ARENA, NODE_AT, @$, $1->text); }
    | NAME '(' arguments ')' { $$ = build_call(NODE_CALL, $1, @$, $3); }
    | AT '(' arguments ')'   { $$ = build_call(NODE_AT, $1, @$, $3); }
    | '(' expression ')'     { $$ = $2; }
    | embedded
    ;

arguments: %empty { $$ = node_new(ARENA, NODE_BLOCK, @$); } | argument_list ;
argument_list: expression { $$ = NODE(NODE_BLOCK, @$, $1); } | argument_list ',' expression { $$ = node_add(ARENA, $1, $3); } ;
index_list: index { $$ = NODE(NODE_BLOCK, @$, $1); } | index_list ',' index { $$ = node_add(ARENA, $1, $3); } ;
index: expression | '*' { $$ = node_new(ARENA, NODE_WILDCARD, @$); } ;

%%

static int script_lex(SCRIPT_STYPE *value, struct span *span, struct parser *parser)
{
    value->token = parser_next_token(parser);
    *span = value->token->span;
    return value->token->kind;
}

/* Bison calls this only when its stack is full. */
static void script_error(const struct span *span, struct parser *parser, const char *message)
{
    (void)message;
    parser_report_depth(parser, *span);
}

static int yyreport_syntax_error(const yypcontext_t *context, struct parser *parser)
{
    yysymbol_kind_t symbols[YYNTOKENS];
    int count = yypcontext_expected_tokens(context, symbols, YYNTOKENS);
    text_list expected = {0};
    for (int i = 0; i < count; i++)
        vector_push(ARENA, &expected, yysymbol_name(symbols[i]));
    parser_report_syntax(parser, &expected);
    return 0;
}
