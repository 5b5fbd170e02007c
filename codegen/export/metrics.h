/* For --listen: the bundle's list of metrics, and the function that abi/control/metrics.h describes. */
#pragma once

#include "codegen/module.h"

void describe_metrics(struct build *build);
void emit_scrape(struct module *module);
