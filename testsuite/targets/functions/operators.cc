// Names with the characters of a glob in them. Each function is called as often as it says.
#include "../optimiser.h"

namespace geo
{
struct Grid {
    APART long operator*(long times) const
    {
        return times;
    }
    APART long operator*=(long times)
    {
        return times + 1;
    }
    APART long operator+(long times) const
    {
        return times + 2;
    }
    APART long operator[](long times) const
    {
        return times + 3;
    }
    APART long put(const char *text)
    {
        return text[0];
    }
    APART long put(const char **texts)
    {
        return texts[0][0];
    }
};

template <class T> APART T twice(T value)
{
    return value + value;
}
} // namespace geo

static volatile long sink;

#define TIMES(count, call)            \
    for (int i = 0; i < (count); i++) \
    sink = (call)

int main(int count, char **arguments)
{
    geo::Grid grid;
    const char *text = arguments[0];
    TIMES(1, grid * count);
    TIMES(2, grid *= count);
    TIMES(4, grid + count);
    TIMES(8, grid[count]);
    TIMES(16, grid.put(text));
    TIMES(32, grid.put(&text));
    TIMES(64, geo::twice<int>(count));
    TIMES(128, geo::twice<long>(count));
}
