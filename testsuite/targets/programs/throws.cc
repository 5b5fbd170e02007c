// Throws 1000 exceptions, of which a tenth are thrown on.
#include <stdexcept>

int main()
{
    int caught = 0;
    for (int turn = 0; turn < 1000; turn++) {
        try {
            try {
                throw std::range_error("far");
            } catch (const std::range_error &) {
                if (turn % 10 == 0)
                    throw;
            }
        } catch (...) {
            caught++;
        }
    }
    return caught != 100;
}
