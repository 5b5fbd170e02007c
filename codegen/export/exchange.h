/* For --merge: the controller's function that exports and imports the globals which the end probes use. */
#pragma once

#include "codegen/module.h"

void emit_exchange(struct module *module);
