/* The tapsets. A file is parsed only when the script needs a name that it declares. */
#pragma once

#include "lang/syntax/token.h"

enum declaration_kind {
    DECLARES_FUNCTION,
    DECLARES_GLOBAL,
    DECLARES_ALIAS, /* by the first component of its name */
    DECLARES_MACRO,
    DECLARATION_KINDS,
};

struct library_file {
    const struct source *source;
    bool is_indexed, is_read;
    text_list names[DECLARATION_KINDS];
    struct unit *unit;
    struct map macros;
};

struct library {
    struct reader reader;
    VECTOR(struct library_file *) files;
};

typedef VECTOR(struct unit *) unit_list;

void library_init(struct library *library, struct diagnostics *diagnostics,
                  const struct environment *environment);
/* Where two files declare one name, the file that was added first wins. */
void library_add(struct library *library, const struct source *source);
bool library_is_tapset_name(const char *file_name);

/* The files that may declare a name that matches `pattern`. */
unit_list library_find(struct library *library, enum declaration_kind kind, const char *pattern);
void library_list_names(struct library *library, enum declaration_kind kind, text_list *names);
