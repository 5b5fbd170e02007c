/* Finding what @cast, @var and @const name: in the probed code, or in the module or file that they give. */
#include "probes/typed/walker.h"

#include <string.h>

#include "probes/kernel/code.h"
#include "probes/user/code.h"

typedef VECTOR(struct ctype_source *) source_list;

static struct typed_site *typed_site_of(const struct walker *walker)
{
    return walker->site && walker->site->is_typed ? (struct typed_site *)walker->site : NULL;
}

static void add_source(const struct walker *walker, source_list *sources, struct ctype_source *source)
{
    if (source)
        vector_push(walker->probes->arena, sources, source);
}

static struct ctype_source *kernel_types(const struct walker *walker, const char *module)
{
    struct kernel *kernel = walker->probes->kernel;
    const struct btf *btf = strcmp(module, "kernel") == 0
                                ? kernel_btf(kernel, walker->problem)
                                : kernel_module_btf(kernel, module, walker->problem);
    return btf ? typed_source_of_btf(walker->probes, btf) : NULL;
}

static bool is_in_user_space(const struct walker *walker)
{
    return walker->site && probe_kind_is_in_program(walker->site->attachment.kind);
}

/* The program or library that a place names, or NULL if it is the kernel or a module. */
static const char *user_path(const struct walker *walker, const char *name)
{
    bool may_be_file = strchr(name, '/') || strstr(name, ".so") || is_in_user_space(walker);
    return may_be_file && strcmp(name, "kernel") != 0
               ? probes_find_file(walker->probes, name, &(struct problem){{0}})
               : NULL;
}

static struct ctype_source *user_types(const struct walker *walker, const char *path)
{
    struct user_file *file = user_file_open(walker->probes, path, walker->problem);
    if (!file)
        return NULL;
    if (debug_file_dwarf(file->debug) && !file->debug->damage)
        return &file->debug->types;
    problem_describe(walker->problem, "%s",
                     file->debug->damage ? file->debug->damage : user_file_advice(walker->probes, file));
    return NULL;
}

/* A place is "kernel", a module, a file, or headers. BTF has all the kernel's types, so its headers are not
 * needed. */
static void add_named_sources(const struct walker *walker, source_list *sources, const char *place)
{
    const char *name = arena_text(walker->probes->arena, place, strcspn(place, "<"));
    const char *path = *name ? user_path(walker, name) : NULL;
    if (path) {
        add_source(walker, sources, user_types(walker, path));
    } else if (strchr(name, '/')) {
        problem_describe(walker->problem, "cannot find the program or library \"%s\"", name);
    } else if (*name) {
        add_source(walker, sources, kernel_types(walker, name));
    } else if (!is_in_user_space(walker) && strncmp(place, "<linux/", strlen("<linux/")) == 0) {
        add_source(walker, sources, kernel_types(walker, "kernel"));
    } else {
        add_source(walker, sources, user_header_types(walker->probes, place, walker->problem));
    }
}

/* The file that a probe in user space is in, as far as that is known. */
static const char *own_file(const struct walker *walker)
{
    if (!is_in_user_space(walker))
        return NULL;
    const char *file = attachment_program_file(&walker->site->attachment);
    return *file ? file : user_file_target(walker->probes);
}

/* `places` is separated by colons. Without any, they are those of the probed code. */
static source_list sources_for(const struct walker *walker, const char *places)
{
    source_list sources = {0};
    const struct typed_site *site = typed_site_of(walker);
    if (!*places && own_file(walker))
        add_source(walker, &sources, user_types(walker, own_file(walker)));
    else if (!*places)
        add_source(walker, &sources, site && site->types ? site->types : kernel_types(walker, "kernel"));
    while (*places) {
        size_t length = strcspn(places, ":");
        add_named_sources(walker, &sources, arena_text(walker->probes->arena, places, length));
        places += length + (places[length] == ':');
    }
    return sources;
}

/* Whether the arguments from `first` on are one or two strings. */
static bool has_names(const struct node *node, size_t first)
{
    return node->children.count > first && node->children.count <= first + 2 &&
           node_child(node, first)->kind == NODE_STRING && vector_last(&node->children)->kind == NODE_STRING;
}

static const char *places_of(const struct node *node, size_t first)
{
    return node->children.count > first + 1 ? node_child(node, first + 1)->text : "";
}

static const struct ctype *find_type(struct ctype_source *source, const char *name)
{
    static const char *const KEYWORDS[] = {"struct ", "union ", "class ", "enum "};
    for (size_t i = 0; i < COUNT_OF(KEYWORDS); i++)
        if (strncmp(name, KEYWORDS[i], strlen(KEYWORDS[i])) == 0)
            name += strlen(KEYWORDS[i]);
    return source->find(source, name);
}

/* A marker's handler may name the kernel's types without saying so, and any may name a header of the
 * kernel's. */
static bool may_mean_kernel(const struct walker *walker, const char *places)
{
    return (!*places || *places == '<') && !(is_in_user_space(walker) && typed_site_of(walker));
}

struct typed_value walker_cast(const struct walker *walker, const struct node *cast)
{
    if (!has_names(cast, 1)) {
        problem_describe(walker->problem,
                         "write @cast(ADDRESS, \"TYPE\") or @cast(ADDRESS, \"TYPE\", \"MODULE\")");
        return (struct typed_value){0};
    }
    const char *name = node_child(cast, 1)->text;
    source_list sources = sources_for(walker, places_of(cast, 1));
    const struct ctype *type = NULL;
    for (size_t i = 0; i < sources.count && !type; i++) {
        type = find_type(sources.items[i], name);
        problem_describe(walker->problem, "%s has no type '%s'", sources.items[i]->name, name);
    }
    if (!type && may_mean_kernel(walker, places_of(cast, 1))) {
        struct walker quiet = {walker->probes, walker->site, walker->span, &(struct problem){{0}}};
        struct ctype_source *kernel = kernel_types(&quiet, "kernel");
        type = kernel ? find_type(kernel, name) : NULL;
    }
    /* A typedef of a pointer is the type of the address itself. */
    return (struct typed_value){.type = !type || type->kind == CTYPE_POINTER ? type : ctype_pointer_to(type),
                                .node = node_child(cast, 0)};
}

struct node *walker_constant(const struct walker *walker, const struct node *constant)
{
    if (!has_names(constant, 0)) {
        problem_describe(walker->problem, "write @const(\"NAME\") or @const(\"NAME\", \"MODULE\")");
        return NULL;
    }
    const char *name = node_child(constant, 0)->text;
    source_list sources = sources_for(walker, places_of(constant, 0));
    vector_each(source, &sources) {
        int64_t value;
        if ((*source)->find_constant(*source, name, &value))
            return walker_number(walker, value);
    }
    problem_describe(walker->problem,
                     "no enum of %s has a constant '%s', and it is none of the common macros; with -g, %%{ "
                     "%s %%} gives any of the kernel's",
                     sources.count ? sources.items[0]->name : "the target", name, name);
    return walker_macro(walker, name);
}

struct node *walker_enum_name(const struct walker *walker, const struct node *request,
                              struct typed_value value)
{
    source_list sources =
        has_names(request, 1) ? sources_for(walker, places_of(request, 1)) : (source_list){0};
    for (size_t i = 0; i < sources.count && !value.type; i++)
        value.type = find_type(sources.items[i], node_child(request, 1)->text);
    if (value.type && value.type->kind == CTYPE_ENUM)
        return walker_describe(walker, value, 1);
    problem_describe(walker->problem,
                     "@enumname takes a variable of an enum's type, or a number and the name of such a type");
    return NULL;
}

/* The types of the variables that scripts most often want, for kernels without DWARF. */
static const char *const COMMON_GLOBALS[][2] = {
    {"init_task", "task_struct"},
    {"init_mm", "mm_struct"},
    {"init_net", "net"},
    {"init_uts_ns", "uts_namespace"},
    {"init_pid_ns", "pid_namespace"},
    {"init_user_ns", "user_namespace"},
    {"init_cred", "cred"},
    {"init_files", "files_struct"},
    {"files_stat", "files_stat_struct"},
    {"modules", "list_head"},
    {"super_blocks", "list_head"},
    {"tcp_hashinfo", "inet_hashinfo"},
    {"jiffies", "long unsigned int"},
    {"jiffies_64", "u64"},
    {"max_pfn", "long unsigned int"},
    {"nr_threads", "int"},
    {"max_threads", "int"},
    {"vm_swappiness", "int"},
    {"nr_cpu_ids", "unsigned int"},
    {"total_forks", "long unsigned int"},
    {"sysctl_nr_open", "unsigned int"},
    {"sysctl_overcommit_memory", "int"},
    {"panic_timeout", "int"},
    {"min_free_kbytes", "int"},
};

/* BTF describes few variables. NULL if nothing describes this one. */
static const struct ctype *type_of_kernel_global(const struct walker *walker, struct ctype_source *source,
                                                 const char *name, const char *module)
{
    const struct btf *btf = walker->probes->kernel->btf;
    int32_t id = btf__find_by_name_kind(btf, name, BTF_KIND_VAR);
    if (id > 0)
        return ctype_of_btf(source, btf__type_by_id(btf, (uint32_t)id)->type);
    for (size_t i = 0; i < COUNT_OF(COMMON_GLOBALS); i++)
        if (strcmp(COMMON_GLOBALS[i][0], name) == 0)
            return source->find(source, COMMON_GLOBALS[i][1]);
    /* The library's tapsets behave the same with and without DWARF. */
    struct debug_file *file = walker->span.source->kind == SOURCE_BUILTIN
                                  ? NULL
                                  : kernel_code_open(walker->probes, strcmp(module, "kernel") ? module : "",
                                                     &(struct problem){{0}});
    die_list found = file ? dwarf_find_globals(file, name) : (die_list){0};
    return found.count ? dwarf_type_of(file, found.items) : NULL;
}

/* One that has no known type is taken to be a word. */
static struct typed_value kernel_global(const struct walker *walker, const char *name, const char *module)
{
    struct probes *probes = walker->probes;
    struct ctype_source *source = kernel_types(walker, *module ? module : "kernel");
    if (!source)
        return (struct typed_value){0};
    name = arena_text(probes->arena, name, strcspn(name, "@"));
    const struct ctype *type = type_of_kernel_global(walker, source, name, module);
    return (struct typed_value){
        .type = type ? type : source->find(source, "long int"),
        .node = builtin_call(probes, walker->span, "__kernel_symbol",
                             node_named(probes->arena, NODE_STRING, walker->span, name), NULL),
        .is_place = true};
}

struct typed_value walker_kernel_variable(const struct walker *walker, const char *name)
{
    struct ctype_source *source = kernel_types(
        &(struct walker){walker->probes, walker->site, walker->span, &(struct problem){{0}}}, "kernel");
    return source && type_of_kernel_global(walker, source, name, "") ? kernel_global(walker, name, "")
                                                                     : (struct typed_value){0};
}

struct typed_value walker_global(const struct walker *walker, const struct node *var)
{
    if (!has_names(var, 0)) {
        problem_describe(walker->problem,
                         "write @var(\"NAME\"), @var(\"NAME@FILE\") or @var(\"NAME\", \"MODULE\")");
        return (struct typed_value){0};
    }
    const char *name = node_child(var, 0)->text;
    const char *place = places_of(var, 0);
    const char *path = *place ? user_path(walker, place) : own_file(walker);
    bool is_own = !*place || (path && own_file(walker) && strcmp(path, own_file(walker)) == 0);
    struct typed_site *site = is_own ? typed_site_of(walker) : NULL;
    for (size_t i = 0; site && i < site->variables.count; i++)
        if (strcmp(site->variables.items[i].name + 1, name) == 0)
            return walker_variable(walker, &site->variables.items[i]);
    problem_describe(walker->problem, "there is no variable '%s'", name);
    if (site && site->find_global)
        return site->find_global(walker->probes, site, name, walker->span, walker->problem);
    if (!path)
        return kernel_global(walker, name, place);
    struct user_file *file = user_file_open(walker->probes, path, walker->problem);
    return file ? user_code_find_global(walker->probes, file, name, walker->span, walker->problem)
                : (struct typed_value){0};
}
