/* Built without optimisation, so that each function stores its parameters where DWARF then says they are. */
#include <stdbool.h>

struct two_words {
    long first, second;
};
struct three_words {
    long words[3];
};
struct mixed {
    double real;
    int whole;
};
struct four_floats {
    float corner[2][2];
};
struct three_doubles {
    double x;
    struct {
        double y, z;
    } rest;
};
struct five_floats {
    float values[5];
};
struct unlike_floats {
    float narrow;
    double wide;
};
union either_float {
    float one;
    float two[2];
};
struct aligned_member {
    _Alignas(16) long first;
    long second;
};
struct __attribute__((aligned(16))) aligned_whole {
    long first, second;
};

#pragma GCC diagnostic ignored "-Wunused-parameter"
#define FUNCTION(result, name, ...) \
    result name(__VA_ARGS__);       \
    result name(__VA_ARGS__)        \
    {                               \
        return (result){0};         \
    }
#define SEVEN(type) type a, type b, type c, type d, type e, type f, type g

/* NOLINTBEGIN(misc-unused-parameters) */
FUNCTION(int, scalars, bool flag, char letter, short half, int whole, float narrow, double wide,
         long *pointer)
FUNCTION(int, many_integers, SEVEN(long), int eighth, char ninth, long tenth)
FUNCTION(int, many_floats, SEVEN(double), float eighth, float ninth, double tenth, long first)
FUNCTION(int, records, struct two_words pair, struct mixed mixed, struct three_words large, long last)
FUNCTION(int, record_that_does_not_fit, SEVEN(long), struct two_words pair, long last)
FUNCTION(int, homogeneous, struct four_floats floats, struct three_doubles doubles, float last)
FUNCTION(int, homogeneous_that_does_not_fit, SEVEN(float), struct three_doubles doubles, float last)
FUNCTION(int, not_homogeneous, struct five_floats many, struct unlike_floats unlike, double last)
FUNCTION(int, unions_and_complex, union either_float either, _Complex double number, double last)
FUNCTION(int, even_registers, int first, __int128 wide, int second, struct aligned_member member)
FUNCTION(int, any_register, int first, struct aligned_whole whole, long last)
FUNCTION(int, aligned_on_the_stack, SEVEN(long), long eighth, int ninth, __int128 wide, int last)
FUNCTION(struct three_words, result_in_memory, long first)
FUNCTION(struct three_doubles, result_in_vectors, long first)
FUNCTION(struct mixed, result_in_two_words, long first)
/* NOLINTEND(misc-unused-parameters) */
