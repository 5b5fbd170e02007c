// Prints what C++ itself says of an exception that is thrown, thrown on, and caught twice.
#include <cstdint>
#include <cstdio>
#include <typeinfo>

struct refusal {
    int code;
};

static void describe(const char *step, const refusal &caught)
{
    std::printf("%s %ju %ju %s\n", step, reinterpret_cast<std::uintmax_t>(&caught),
                reinterpret_cast<std::uintmax_t>(&typeid(caught)), typeid(caught).name());
}

int main()
{
    try {
        try {
            throw refusal{1};
        } catch (const refusal &caught) {
            describe("throw", caught);
            describe("catch", caught);
            throw;
        }
    } catch (const refusal &caught) {
        describe("rethrow", caught);
    }
}
