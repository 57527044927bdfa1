#include <perfcore.h>

bool neighbour_survives_a_panic(void);

int main(void) {
    perfcore_context *context;
    bool both_work = !perfcore_context_new(NULL, &context) && neighbour_survives_a_panic();
    perfcore_context_free(context);
    return !both_work;
}
