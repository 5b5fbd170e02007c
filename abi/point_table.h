/* What differs between the points of a wildcard in the kernel, so that they can share a handler.
 *
 * The table is a constant in the handlers' code. It starts with a row for each of the bundle's probes, and a
 * hit finds its own by the probe's number. All offsets count from the table's start. */
#pragma once

#include "abi/common.h"

struct point_row {
    uint32_t point, name; /* each the offset of a struct string, for pp() and pn() */
    uint32_t labels;      /* that of its first struct point_label */
    uint32_t unused;
};

/* A piece of $$name, $$parms or their kin: a text, and the value that follows it. */
struct point_label {
    uint32_t text; /* the offset of a struct string */
    uint16_t bits; /* of the value, or 0 for none */
    uint16_t is_signed;
};

#define POINT_TABLE "point_table"
