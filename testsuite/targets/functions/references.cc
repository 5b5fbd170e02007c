// C++ references to each kind of thing, as parameters and as members, and a lambda.
#include <cstdio>

#include "../optimiser.h"

struct Point {
    int x, y;
};

struct Holder {
    Point *&pointer;
    int (&row)[3];
};

NOINLINE void show(int &number, Point &&point, Point *&pointer, int (&row)[3], const char *const &text,
                   Holder *holder)
{
    std::printf("%d %d %d %d %c %s %d %d\n", number, point.y, pointer->y, row[2], text[1], text,
                holder->pointer->x, holder->row[1]);
}

int main()
{
    int row[3] = {4, 5, 6};
    Point point = {7, 8}, *pointer = &point;
    Holder holder = {pointer, row};
    show(row[0], {1, 2}, pointer, row, "text", &holder);
    auto lambda = [&row](int index) { return row[index]; };
    return lambda(1) != 5;
}
