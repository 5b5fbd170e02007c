#include "lang/syntax/library.h"

#include <ctype.h>
#include <fnmatch.h>
#include <string.h>

#include "lang/syntax/parser.tab.h"

static bool is_macro_file(const char *name)
{
    return fnmatch("*.stpm", name, FNM_CASEFOLD) == 0 || fnmatch("*.tpm", name, FNM_CASEFOLD) == 0;
}

bool library_is_tapset_name(const char *file_name)
{
    return is_macro_file(file_name) || fnmatch("*.stp", file_name, FNM_CASEFOLD) == 0 ||
           fnmatch("*.tp", file_name, FNM_CASEFOLD) == 0;
}

static struct arena *arena_of(const struct library *library)
{
    return library->reader.diagnostics->arena;
}

/* Finds what a file declares from its raw tokens. Listing too much only costs a parse. */
static void index_file(struct library *library, struct library_file *file)
{
    struct arena scratch = {0};
    token_list tokens = lex(&scratch, file->source);
    enum declaration_kind list = DECLARATION_KINDS;
    for (size_t i = 0; i + 1 < tokens.count; i++) {
        const struct token *token = &tokens.items[i];
        enum declaration_kind kind = DECLARATION_KINDS;
        if (token->kind == TOKEN_GLOBAL || token->kind == TOKEN_PROBE)
            kind = list = token->kind == TOKEN_GLOBAL ? DECLARES_GLOBAL : DECLARES_ALIAS;
        else if (token->kind == ',')
            kind = list;
        else if (token->kind == TOKEN_FUNCTION && (i == 0 || token[-1].kind != '.'))
            kind = DECLARES_FUNCTION;
        else if (token->kind == TOKEN_AT && strcmp(token->text, "@define") == 0)
            kind = DECLARES_MACRO;
        if (token->kind == '{' || kind == DECLARES_FUNCTION || kind == DECLARES_MACRO ||
            (token->kind == '=' && list == DECLARES_ALIAS))
            list = DECLARATION_KINDS;
        if (kind != DECLARATION_KINDS)
            vector_push(arena_of(library), &file->names[kind],
                        arena_text(arena_of(library), token[1].text, strlen(token[1].text)));
    }
    arena_free(&scratch);
    file->is_indexed = true;
}

/* On its line, a declared name follows its keyword, a comma, a comment or nothing. */
static bool may_start_declaration(const char *text, const char *name, const char *keyword)
{
    size_t length = strlen(keyword);
    const char *end = name;
    while (end[-1] == ' ' || end[-1] == '\t')
        end--;
    return strchr(",/\r\n\f\v", end[-1]) ||
           ((size_t)(end - text) >= length && memcmp(end - length, keyword, length) == 0);
}

/* Spares most files the lexer. */
static bool may_declare(const char *text, enum declaration_kind kind, const char *pattern)
{
    static const char *const KEYWORDS[DECLARATION_KINDS] = {[DECLARES_GLOBAL] = "global",
                                                            [DECLARES_ALIAS] = "probe",
                                                            [DECLARES_FUNCTION] = "function",
                                                            [DECLARES_MACRO] = "@define"};
    const char *keyword = strstr(text, KEYWORDS[kind]);
    if (!keyword || !*pattern || text_is_glob(pattern))
        return keyword;
    for (const char *found = keyword; (found = strstr(found + 1, pattern));)
        if (may_start_declaration(text, found, KEYWORDS[kind]) &&
            !isalpha((unsigned char)found[strlen(pattern)]))
            return true;
    return false;
}

static bool declares(struct library *library, struct library_file *file, enum declaration_kind kind,
                     const char *pattern)
{
    if (is_macro_file(file->source->name) != (kind == DECLARES_MACRO))
        return false;
    if (!file->is_indexed && !may_declare(file->source->text, kind, pattern))
        return false;
    if (!file->is_indexed)
        index_file(library, file);
    vector_each(name, &file->names[kind])
        if (fnmatch(pattern, *name, 0) == 0)
            return true;
    return false;
}

static const struct macro *find_macro(struct reader *reader, const char *name)
{
    struct library *library = (struct library *)reader;
    vector_each(item, &library->files) {
        struct library_file *file = *item;
        if (!declares(library, file, DECLARES_MACRO, name))
            continue;
        if (!file->is_read) {
            file->is_read = true;
            token_list tokens = lex(arena_of(library), file->source);
            tokens = preprocess(reader, &tokens, &file->macros);
            if (tokens.count)
                diagnose_error(reader->diagnostics, tokens.items[0].span, TAG_MACRO,
                               "a macro file can hold only @define");
        }
        const struct macro *macro = map_get(&file->macros, name);
        if (macro)
            return macro;
    }
    return NULL;
}

void library_init(struct library *library, struct diagnostics *diagnostics,
                  const struct environment *environment)
{
    *library = (struct library){.reader = {diagnostics, environment, find_macro}};
}

void library_add(struct library *library, const struct source *source)
{
    struct library_file *file = arena_new(arena_of(library), struct library_file);
    file->source = source;
    vector_push(arena_of(library), &library->files, file);
}

/* A file may be parsed and then not used, so what it reads is noted in its unit. */
static void parse_file(struct library *library, struct library_file *file)
{
    bool others_have = library->reader.has_read_arguments;
    library->reader.has_read_arguments = false;
    file->unit = parse_source(&library->reader, file->source);
    file->unit->reads_arguments = library->reader.has_read_arguments;
    library->reader.has_read_arguments = others_have;
}

unit_list library_find(struct library *library, enum declaration_kind kind, const char *pattern)
{
    unit_list units = {0};
    vector_each(item, &library->files) {
        struct library_file *file = *item;
        if (!declares(library, file, kind, pattern))
            continue;
        if (!file->unit)
            parse_file(library, file);
        vector_push(arena_of(library), &units, file->unit);
    }
    return units;
}

void library_list_names(struct library *library, enum declaration_kind kind, text_list *names)
{
    vector_each(file, &library->files)
        if (declares(library, *file, kind, "*"))
            vector_each(name, &(*file)->names[kind])
                if (**name != '_')
                    vector_push(arena_of(library), names, *name);
}
