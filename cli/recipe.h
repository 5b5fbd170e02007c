/* A bundle's recipe is its script, and the words of a command line that would compile that again: the options
 * whose rows have a role in compiling, the program of -c, and the script's arguments.
 *
 * A recipe is read with only those rows, so it cannot name a command to run, a host or a file to write. */
#pragma once

#include "cli/options.h"
#include "compiler/compile.h"

struct bundle_recipe recipe_of(const struct options *options, struct script script);
/* If `script` is a bundle that is outdated, or lacks one of the user's options for compiling, makes it that
 * recipe's script, and has the options compile it as the recipe says. Exits if the recipe cannot be followed.
 */
void recipe_follow(struct options *options, struct script *script);
