/* Calls take() once. The names of its parameters' types do not tell what they are. */
typedef const char *label_t;
typedef unsigned long amount_t;
typedef int once_unsigned_t;
typedef struct {
    long first, second;
} pair_t;

static int take(label_t label, const char *const fixed, amount_t large, once_unsigned_t small, pair_t pair)
{
    return !(*label && *fixed && large && small && pair.first);
}

int main(void)
{
    return take("one", "two", ~0UL, -3, (pair_t){4, 5});
}
