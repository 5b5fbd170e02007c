/* Split DWARF whose parts are gathered in one package, NAME.dwp. libdw reads those only from version 0.191
 * on. */
#pragma once

#include <elfutils/libdw.h>
#include <stdbool.h>

/* Gives each skeleton unit its part from the package. libdw must not have looked for any yet, and must have
 * mapped its file privately. False if the package is damaged or compressed. */
bool dwarf_package_attach(Dwarf *dwarf, const char *path);
