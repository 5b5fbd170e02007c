/* netfilter.hook("HOOK").pf("FAMILY"), with an optional .priority("N").
 *
 * The library's aliases need a hook, and so a module, only to give a verdict. They name it as __verdict,
 * which matches only then. */
#include <stdlib.h>
#include <string.h>

#include "abi/kernel.h"
#include "lang/syntax/unparse.h"
#include "probes/typed/typed.h"

/* Those that are macros in the kernel's headers. BTF has the rest. */
static const struct named_number MACROS[] = {
    {"NF_ARP_IN", 0},
    {"NF_ARP_OUT", 1},
    {"NF_ARP_FORWARD", 2},
    {"NF_BR_PRE_ROUTING", 0},
    {"NF_BR_LOCAL_IN", 1},
    {"NF_BR_FORWARD", 2},
    {"NF_BR_LOCAL_OUT", 3},
    {"NF_BR_POST_ROUTING", 4},
    {"NF_IP_PRE_ROUTING", 0},
    {"NF_IP_LOCAL_IN", 1},
    {"NF_IP_FORWARD", 2},
    {"NF_IP_LOCAL_OUT", 3},
    {"NF_IP_POST_ROUTING", 4},
    {"NF_IP6_PRE_ROUTING", 0},
    {"NF_IP6_LOCAL_IN", 1},
    {"NF_IP6_FORWARD", 2},
    {"NF_IP6_LOCAL_OUT", 3},
    {"NF_IP6_POST_ROUTING", 4},
    {"NF_IP_PRI_FIRST", INT32_MIN},
    {"NF_IP_PRI_LAST", INT32_MAX},
    {"PF_INET", 2},
    {"PF_BRIDGE", 7},
    {"PF_INET6", 10},
};

static bool take_number(struct ctype_source *types, const struct node *argument, uint64_t *into,
                        struct problem *problem)
{
    if (!argument)
        return true;
    char *end = NULL;
    int64_t value = argument->kind == NODE_NUMBER ? argument->number : strtoll(argument->text, &end, 0);
    bool is_known = !end || (!*end && *argument->text) || types->find_constant(types, argument->text, &value);
    for (size_t i = 0; i < COUNT_OF(MACROS) && !is_known; i++)
        if ((is_known = strcmp(MACROS[i].name, argument->text) == 0))
            value = MACROS[i].value;
    *into = (uint64_t)value;
    return is_known ||
           problem_set(problem,
                       "netfilter has no \"%s\"; write names such as NF_INET_LOCAL_IN and NFPROTO_IPV4",
                       argument->text);
}

static void resolve(struct probes *probes, const struct point *point, const char *shape, binding_list *found,
                    struct problem *problem)
{
    if (*shape == '_' && !text_list_has(&probes->provider.changed_variables, "$verdict"))
        return;
    const struct btf *btf = kernel_btf(probes->kernel, problem);
    struct ctype_source *types = btf ? typed_source_of_btf(probes, btf) : NULL;
    struct netfilter_payload payload = {0};
    if (!types || !take_number(types, point_argument(point, "pf"), &payload.family, problem) ||
        !take_number(types, point_argument(point, "hook"), &payload.hook, problem) ||
        !take_number(types, point_argument(point, "priority"), &payload.priority, problem))
        return;
    const struct ctype *packet = types->find(types, "sk_buff");
    const struct ctype *device = types->find(types, "net_device");
    const struct ctype *number = types->find(types, "u32");
    if (!packet || !device || !number) {
        problem_describe(problem, "kernel %s has no networking", probes->kernel->release);
        return;
    }
    const char *text =
        arena_printf(probes->arena, "netfilter%s", strchr(point_text(probes->arena, point), '.'));
    struct typed_site *site =
        (struct typed_site *)site_add(probes, &netfilter_family, sizeof *site, text, PROBE_NETFILTER, found);
    site->site.attachment.netfilter = payload;
    site->btf = btf;
    site->types = types;
    const struct typed_variable variables[] = {{"$skb", ctype_pointer_to(packet), ROLE_PARAMETER, 0, NULL},
                                               {"$in", ctype_pointer_to(device), ROLE_PARAMETER, 1, NULL},
                                               {"$out", ctype_pointer_to(device), ROLE_PARAMETER, 2, NULL},
                                               {"$hooknum", number, ROLE_PARAMETER, 3, NULL},
                                               {"$verdict", number, ROLE_LOCAL, RETURN_OPERAND, NULL}};
    for (size_t i = 0; i < COUNT_OF(variables); i++)
        typed_offer(probes, site, variables[i], true);
}

static const char *const SHAPES[] = {"netfilter.hook(...).pf(...)",
                                     "netfilter.pf(...).hook(...)",
                                     "netfilter.hook(...).pf(...).priority(...)",
                                     "netfilter.pf(...).hook(...).priority(...)",
                                     "__verdict.hook(...).pf(...)",
                                     NULL};

const struct family netfilter_family = {SHAPES, resolve, typed_read};
