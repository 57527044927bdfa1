/* Prints what `addr2line -f -i -C` does. Usage: addr2line ELF ADDRESS... */
#include <perfcore.h>
#include <stdio.h>
#include <stdlib.h>

static int print(void *user, size_t index, const perfcore_symbol *symbol) {
    (void)user, (void)index;
    for (; symbol; symbol = symbol->outer)
        printf("%s\n%s:%u\n", *symbol->function ? symbol->function : "??", *symbol->file ? symbol->file : "??",
               (unsigned)symbol->line);
    return 0;
}

int main(int argc, char **argv) {
    if (argc < 3) return fputs("usage: addr2line ELF ADDRESS...\n", stderr), 2;
    perfcore_binary_options options = {sizeof options, .path = argv[1], .details = PERFCORE_LINES | PERFCORE_INLINES};
    size_t count = (size_t)argc - 2;
    uint64_t *addresses = malloc(count * sizeof *addresses);
    perfcore_context *context;
    if (!addresses || perfcore_context_new(NULL, &context)) return 1;
    for (size_t i = 0; i < count; i++) addresses[i] = strtoull(argv[i + 2], NULL, 16);

    perfcore_status status = perfcore_symbolize(context, &options, addresses, count, print, NULL);
    if (status) fprintf(stderr, "addr2line: %s\n", perfcore_context_message(context));
    perfcore_context_free(context);
    free(addresses);
    return status != PERFCORE_OK;
}
