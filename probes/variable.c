#include "probes/variable.h"

#include <string.h>

#include "support/buffer.h"

bool probe_variables_have(const probe_variable_list *variables, const char *name)
{
    vector_each(variable, variables)
        if (strcmp(variable->name, name) == 0)
            return true;
    return false;
}

const char *probe_variables_text(struct arena *arena, const probe_variable_list *variables,
                                 const char *if_none)
{
    struct buffer text = {0};
    vector_each(variable, variables) {
        buffer_printf(&text, "%s%s", text.length ? " " : "", variable->name);
        if (variable->declared || variable->type != TYPE_UNKNOWN)
            buffer_printf(&text, ":%s",
                          variable->declared ? variable->declared->name : type_name(variable->type));
    }
    return variables->count ? buffer_finish(&text, arena) : if_none;
}
