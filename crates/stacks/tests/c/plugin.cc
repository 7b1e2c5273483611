#include "spin.h"

namespace PLUGIN {
KEPT void work(int milliseconds) {
    spin(milliseconds);
    throw milliseconds;
}
}

extern "C" int run(int milliseconds) {
    try {
        PLUGIN::work(milliseconds);
    } catch (int thrown) {
        return thrown;
    }
    return -1;
}
