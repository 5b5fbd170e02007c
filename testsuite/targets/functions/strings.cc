// Prints what a probe on greet() should see.
#include <cstdio>
#include <string>
#include <string_view>

#include "../optimiser.h"

namespace post
{

struct Letter {
    std::string to;
    int pages;
};

template <typename Number> struct Office {
    APART static void greet(const std::string &name, std::string_view part, const Letter *letter)
    {
        printf("%s \"%s\" \"%.*s\" {.to=\"%s\", .pages=%d} %s\n", name.c_str(), name.c_str(),
               static_cast<int>(part.size()), part.data(), letter->to.c_str(), letter->pages,
               letter->to.c_str());
    }
};

} // namespace post

int main()
{
    const post::Letter letter = {"a name that is too long to be kept inside", 2};
    post::Office<int>::greet("short", std::string_view("hello world").substr(0, 5), &letter);
    return 0;
}
