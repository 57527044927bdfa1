/* Built with several frame sizes, which leave all its code and tables at the same addresses. */
#include <stdlib.h>

void plugin_call(void (*callback)(void *), void *argument, void **returns_to) {
    volatile char frame[FRAME_SIZE];
    frame[0] = 0;
    *returns_to = __builtin_return_address(0);
    callback(argument);
    frame[1] = frame[0];
}

void *plugin_work(void) {
    for (volatile int count = 0; count < 300000; count++) {}
    return malloc(100);
}
