/* The table by which Go's runtime knows its functions, their lines and their frames. It is the "pclntab" of
 * Go's sources, and stripping leaves it. This reads the form of Go 1.18 and later. */
#pragma once

#include <gelf.h>
#include <stdbool.h>

struct go_table {
    const uint8_t *bytes; /* NULL if the file has none */
    uint64_t size;
    uint64_t text, text_end;
    uint64_t count;                                  /* of functions */
    uint64_t names, units, files, values, functions; /* where each part starts */
    uint64_t quantum;                                /* of addresses */
    bool has_start_lines;
};

struct go_function {
    const char *name;
    uint64_t start, end;           /* with the padding behind it */
    uint32_t frames, files, lines; /* for go_values_start() */
    uint32_t unit;
    bool is_outermost, switches_stacks, is_assembly;
};

/* A number for each stretch of a function's code: the bytes of its frame, its file, or its line. */
struct go_values {
    const struct go_table *table;
    uint64_t next, limit;
    uint64_t start, end;
    int32_t value;
};

struct go_table go_table_open(Elf *elf);
/* They are numbered by address. False if that one is damaged. */
bool go_table_function(const struct go_table *table, uint64_t number, struct go_function *function);
bool go_table_find(const struct go_table *table, uint64_t address, struct go_function *function);
/* 0 if no function has that name. */
uint64_t go_table_start_of(const struct go_table *table, const char *name);
/* Where its last instruction ends. */
uint64_t go_function_end(const struct go_table *table, const struct go_function *function);
/* The file of that number in the function's unit, or NULL. */
const char *go_table_file(const struct go_table *table, const struct go_function *function, int32_t number);

struct go_values go_values_start(const struct go_table *table, const struct go_function *function,
                                 uint32_t which);
/* Moves to the first or the next stretch. False after the last. */
bool go_values_next(struct go_values *values);

/* The same for the file and the line together. */
struct go_lines {
    struct go_function function;
    struct go_values files, lines;
    uint64_t start, end;
    const char *file;
    int line;
};

struct go_lines go_lines_start(const struct go_table *table, const struct go_function *function);
bool go_lines_next(struct go_lines *lines);
