/* Splits a source into tokens. token.h says what happens to them next. */

%option reentrant noyywrap nounput noinput never-interactive nodefault warn 8bit
%option prefix="script_" extra-type="struct scan *"

%top{
#include "lang/syntax/parser.tab.h"

struct scan {
    struct arena *arena;
    const struct source *source;
    uint32_t start, end;
    token_list tokens;
};

#define YY_USER_ACTION yyextra->start = yyextra->end; yyextra->end += (uint32_t)yyleng;
}

%{
static void add_text(struct scan *scan, int kind, const char *text, int64_t number)
{
    struct span span = {scan->source, scan->start, scan->end, NULL};
    vector_push(scan->arena, &scan->tokens, (struct token){kind, span, text, number});
}

static void add(struct scan *scan, int kind, enum operation operation)
{
    add_text(scan, kind, arena_text(scan->arena, scan->source->text + scan->start, scan->end - scan->start),
             operation);
}

#define TOKEN(kind) add(yyextra, kind, OP_NONE)
#define OPERATOR(kind, operation) add(yyextra, kind, operation)
#define INVALID(complaint) add_text(yyextra, TOKEN_INVALID, complaint, 0)
%}

NAME        [A-Za-z_][A-Za-z0-9_$]*
EXPONENT    [eE][+-]?[0-9]+
IN_STRING   ([^"\\\r\n]|\\(.|\r\n|\n))*

%%

[ \t\r\n\f\v]+                  ;
("#"|"//")[^\r\n]*              ;
"/*"([^*]|"*"+[^*/])*"*"+"/"    ;
"/*"([^*]|"*"+[^*/])*"*"*       INVALID("this comment is never closed");
"%{"([^%]|"%"+[^%}])*"%"+"}"    TOKEN(TOKEN_EMBEDDED);
"%{"([^%]|"%"+[^%}])*"%"*       INVALID("this embedded C is never closed");
\"{IN_STRING}\"     add_text(yyextra, TOKEN_STRING, token_unquote(yyextra->arena, yytext + 1, (size_t)yyleng - 2), 0);
\"{IN_STRING}\\?    INVALID("this string is not closed on its line");
[0-9]+"."[0-9]+{EXPONENT}?|[0-9]+{EXPONENT}     TOKEN(TOKEN_FLOAT);
[0-9][0-9A-Za-z_]*  TOKEN(TOKEN_NUMBER);

"probe"     TOKEN(TOKEN_PROBE);
"global"    TOKEN(TOKEN_GLOBAL);
"function"  TOKEN(TOKEN_FUNCTION);
"private"   TOKEN(TOKEN_PRIVATE);
"if"        TOKEN(TOKEN_IF);
"else"      TOKEN(TOKEN_ELSE);
"for"       TOKEN(TOKEN_FOR);
"foreach"   TOKEN(TOKEN_FOREACH);
"while"     TOKEN(TOKEN_WHILE);
"in"        TOKEN(TOKEN_IN);
"limit"     TOKEN(TOKEN_LIMIT);
"break"     TOKEN(TOKEN_BREAK);
"continue"  TOKEN(TOKEN_CONTINUE);
"next"      TOKEN(TOKEN_NEXT);
"return"    TOKEN(TOKEN_RETURN);
"delete"    TOKEN(TOKEN_DELETE);
"try"       TOKEN(TOKEN_TRY);
"catch"     TOKEN(TOKEN_CATCH);

{NAME}                      TOKEN(TOKEN_NAME);
[$@]([0-9]+|"#")            TOKEN(TOKEN_ARGUMENT);
"$"|"$$"                    TOKEN(TOKEN_DESCRIBE);
"$"[A-Za-z_$][A-Za-z0-9_$]* TOKEN(TOKEN_CONTEXT);
"@"{NAME}                   TOKEN(TOKEN_AT);

"%("    TOKEN(TOKEN_OPEN);
"%?"    TOKEN(TOKEN_THEN);
"%:"    TOKEN(TOKEN_OTHERWISE);
"%)"    TOKEN(TOKEN_CLOSE);
"->"    TOKEN(TOKEN_ARROW);

"+="    OPERATOR(TOKEN_ADD_ASSIGN, OP_ADD);
"-="    OPERATOR(TOKEN_ASSIGN, OP_SUBTRACT);
"*="    OPERATOR(TOKEN_ASSIGN, OP_MULTIPLY);
"/="    OPERATOR(TOKEN_ASSIGN, OP_DIVIDE);
"%="    OPERATOR(TOKEN_ASSIGN, OP_REMAINDER);
"<<="   OPERATOR(TOKEN_ASSIGN, OP_SHIFT_LEFT);
">>="   OPERATOR(TOKEN_ASSIGN, OP_SHIFT_RIGHT);
"&="    OPERATOR(TOKEN_ASSIGN, OP_AND);
"|="    OPERATOR(TOKEN_ASSIGN, OP_OR);
"^="    OPERATOR(TOKEN_ASSIGN, OP_XOR);
".="    OPERATOR(TOKEN_ASSIGN, OP_CONCATENATE);
"<<<"   OPERATOR(TOKEN_ASSIGN, OP_ACCUMULATE);
"++"    OPERATOR(TOKEN_STEP, OP_ADD);
"--"    OPERATOR(TOKEN_STEP, OP_SUBTRACT);
"<<"    OPERATOR(TOKEN_SHIFT, OP_SHIFT_LEFT);
">>"    OPERATOR(TOKEN_SHIFT, OP_SHIFT_RIGHT);
">>>"   OPERATOR(TOKEN_SHIFT, OP_SHIFT_RIGHT_UNSIGNED);
"=="    OPERATOR(TOKEN_COMPARE, OP_EQUAL);
"!="    OPERATOR(TOKEN_COMPARE, OP_NOT_EQUAL);
"<"     OPERATOR(TOKEN_COMPARE, OP_LESS);
"<="    OPERATOR(TOKEN_COMPARE, OP_LESS_EQUAL);
">"     OPERATOR(TOKEN_COMPARE, OP_GREATER);
">="    OPERATOR(TOKEN_COMPARE, OP_GREATER_EQUAL);
"=~"    OPERATOR(TOKEN_MATCH, OP_EQUAL);
"!~"    OPERATOR(TOKEN_MATCH, OP_NOT_EQUAL);
"&&"    OPERATOR(TOKEN_AND, OP_LOGICAL_AND);
"||"    OPERATOR(TOKEN_OR, OP_LOGICAL_OR);
"+"     OPERATOR('+', OP_ADD);
"-"     OPERATOR('-', OP_SUBTRACT);
"*"     OPERATOR('*', OP_MULTIPLY);
"/"     OPERATOR('/', OP_DIVIDE);
"%"     OPERATOR('%', OP_REMAINDER);
"&"     OPERATOR('&', OP_AND);
"|"     OPERATOR('|', OP_OR);
"^"     OPERATOR('^', OP_XOR);
"."     OPERATOR('.', OP_CONCATENATE);
"!"     OPERATOR('!', OP_NOT);
"~"     OPERATOR('~', OP_COMPLEMENT);
[][(){},;:?=]   TOKEN(yytext[0]);

[\xc0-\xff][\x80-\xbf]{1,3} |
.       INVALID(token_describe_stray(yyextra->arena, yytext, (size_t)yyleng));

%%

token_list lex(struct arena *arena, const struct source *source)
{
    struct scan scan = {.arena = arena, .source = source};
    yyscan_t scanner;
    if (script_lex_init_extra(&scan, &scanner) != 0) {
        add_text(&scan, TOKEN_INVALID, "there is no memory to read this text", 0);
        return scan.tokens;
    }
    script__scan_bytes(source->text, (int)source->length, scanner);
    script_lex(scanner);
    script_lex_destroy(scanner);
    return scan.tokens;
}
