// SPDX-License-Identifier: MIT
/* Netfilter's hooks, in the controller's network namespace. Their handlers give a verdict. */
#include <linux/netfilter.h>
#include <linux/nsproxy.h>
#include <linux/sched.h>
#include <linux/slab.h>

#include "module.h"

#ifdef CONFIG_NETFILTER

struct filter {
    struct list_head link;
    struct nf_hook_ops operations;
    struct net *net;
    uint64_t handler;
};

static LIST_HEAD(filters);

static unsigned on_packet(void *filter, struct sk_buff *packet, const struct nf_hook_state *state)
{
    uint64_t operands[TSCRIPT_OPERANDS] = {(uint64_t)packet, (uint64_t)state->in, (uint64_t)state->out,
                                           state->hook, [TSCRIPT_OPERANDS - 1] = NF_ACCEPT};
    uint64_t verdict = NF_ACCEPT;

    run_handler(&(struct tscript_hit){
        .handler = ((struct filter *)filter)->handler, .operands = operands, .verdict = &verdict});
    return verdict;
}

int netfilter_add(const struct tscript_netfilter *request)
{
    struct filter *filter = kzalloc(sizeof *filter, GFP_KERNEL);
    int result;

    if (!filter)
        return -ENOMEM;
    filter->operations = (struct nf_hook_ops){.hook = on_packet,
                                              .priv = filter,
                                              .pf = request->family,
                                              .hooknum = request->hook,
                                              .priority = request->priority};
    filter->handler = request->handler;
    result = nf_register_net_hook(current->nsproxy->net_ns, &filter->operations);
    if (result) {
        kfree(filter);
        return result;
    }
    filter->net = get_net(current->nsproxy->net_ns);
    list_add(&filter->link, &filters);
    return 0;
}

void netfilter_remove_all(void)
{
    struct filter *filter, *next;

    if (list_empty(&filters))
        return;
    list_for_each_entry(filter, &filters, link)
        nf_unregister_net_hook(filter->net, &filter->operations);
    synchronize_rcu();
    list_for_each_entry_safe(filter, next, &filters, link) {
        put_net(filter->net);
        list_del(&filter->link);
        kfree(filter);
    }
}

#else

int netfilter_add(const struct tscript_netfilter *request)
{
    return -EOPNOTSUPP;
}

void netfilter_remove_all(void)
{
}

#endif
