/* A look at the folders of CTF traces before the library opens them, since it tells every trouble as damage.
 */
#pragma once

#include "support/problem.h"
#include "support/vector.h"

struct survey {
    text_list traces;         /* their folders, sorted */
    const char *of_version_2; /* one of them that is CTF 2, or NULL */
};

/* The paths in a folder that are not hidden, sorted. False if it cannot be read. */
bool survey_list(struct arena *arena, const char *folder, text_list *paths);
/* Finds the traces in or below a folder. False if there is none, or one cannot be opened. */
bool survey_folder(struct arena *arena, const char *folder, struct survey *survey, struct problem *problem);
/* For a trace that the library has refused: describes a file in it that is no part of it, if there is one. */
void survey_blame_stray_file(struct arena *arena, const char *trace, struct problem *problem);
