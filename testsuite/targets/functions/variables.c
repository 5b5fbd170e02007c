/* Calls functions with values of every kind, and prints each value as a script is expected to. */
#include <stdint.h>
#include <stdio.h>

#include "../optimiser.h"

#define KEEP_TWICE(value) \
    do {                  \
        KEEP(value);      \
        KEEP(value);      \
    } while (0)

enum colour {
    RED = -1,
    GREEN = 5,
    BLUE
};

struct point {
    int x, y;
};

struct wide {
    long first;
    const char *second;
};

struct large {
    long values[5];
};

typedef struct request {
    const char *path;
    struct point origin;
    unsigned low : 3;
    int signed_bits : 5;
    uint64_t many : 40;
    union {
        uint32_t whole;
        uint8_t bytes[4];
    };
    enum colour colour;
    short grid[2][3];
    char name[8];
    struct request *next;
} request_t;

struct link {
    int key;
    struct point inside;
};

long counter = 41;
static struct point corner = {-3, 4};
static volatile int sink;

long integers(signed char a, unsigned char b, short c, unsigned short d, int e, unsigned f, long g, int h);
int handle(request_t *request, int index);
long by_value(struct point point, struct wide wide, struct large large, double ratio, int last);
struct wide make_wide(long first);
struct large make_large(long first);
int addressed(int value);
int lines(int count);
int inside(struct point *point);
int changed(int value, struct point *point);
long forgotten(long early, long late);

APART long integers(signed char a, unsigned char b, short c, unsigned short d, int e, unsigned f, long g,
                    int h)
{
    printf("integers %d %d %d %d %d %u %ld %d\n", a, b, c, d, e, f, g, h);
    return g + e;
}

APART int handle(request_t *request, int index)
{
    printf("handle %s %d %u %d %lu %u %u %d %d %s %s %d\n", request->path, request->origin.y, request->low,
           request->signed_bits, (unsigned long)request->many, request->whole, request->bytes[index],
           request->colour, request->grid[1][index], request->name, request->next->path,
           (int)((char *)&request->origin.y - (char *)request));
    request->path = "gone";
    return -index;
}

APART long by_value(struct point point, struct wide wide, struct large large, double ratio, int last)
{
    printf("by_value %d %d %ld %s %ld %d\n", point.x, point.y, wide.first, wide.second, large.values[3],
           last);
    sink = (int)ratio;
    return last;
}

APART struct wide make_wide(long first)
{
    return (struct wide){first, "wide"};
}

APART struct large make_large(long first)
{
    return (struct large){{first, first + 1, first + 2, first + 3, first + 4}};
}

APART int addressed(int value)
{
    KEEP(&value);
    printf("addressed %d\n", value);
    return value;
}

APART int lines(int count)
{
    static int calls = 7;
    int total = 0;
    for (int i = 0; i < count; i++) {
        int square = i * i + sink;
        printf("line %d %d %d %d\n", i, square, total, calls); /* IN THE LOOP */
        total += square;
        KEEP(total);
        KEEP_TWICE(i); /* A MACRO */
    }
    if (total < 0)
        goto finish;
    sink = 0;
finish:
    KEEP(total);
    KEEP(&calls);
    return total;
}

APART int inside(struct point *point)
{
    return point->x;
}

APART int changed(int value, struct point *point)
{
    return value + point->y;
}

APART static void say_forgotten(long number)
{
    printf("forgotten %ld\n", number);
}

/* When optimised, only the caller still knows `early` at the second line. clang for arm64 says so only if it
 * has stayed in its register. */
APART long forgotten(long early, long late)
{
    say_forgotten(early);
    printf("late %ld\n", late); /* AFTER A CALL */
    sink = 0;
    return 0;
}

int main(void)
{
    request_t other = {.path = "/other"};
    request_t request = {.path = "/index",
                         .origin = {1, -2},
                         .low = 5,
                         .signed_bits = -7,
                         .many = 0xfedcba9876,
                         .whole = 0x84838281,
                         .colour = RED,
                         .grid = {{1, 2, 3}, {-4, -5, -6}},
                         .name = "seven",
                         .next = &other};
    struct link link = {99, {1, 2}};
    KEEP(&corner);
    KEEP(&link);
    printf("globals %ld %d\n", counter, corner.x);
    printf("result %ld\n", integers(-128, 255, -32768, 65535, INT32_MIN, UINT32_MAX, INT64_MAX, -8));
    printf("result %d\n", handle(&request, 2));
    by_value((struct point){-1, 2}, (struct wide){-3, "four"}, (struct large){{5, 6, 7, 8, 9}}, 1.5, 10);
    struct wide wide = make_wide(-11);
    printf("made %ld %s\n", wide.first, wide.second);
    printf("made %ld %ld\n", 20L, make_large(20).values[4]);
    addressed(12345);
    printf("total %d\n", lines(3));
    KEEP(inside(&link.inside));
    printf("container %d\n", link.key);
    forgotten(77, 88);
    printf("changed %d\n", changed(1, &link.inside));
    return 0;
}
