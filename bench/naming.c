/* Compares the lines and inlined functions of random addresses with libbacktrace's, and then the
 * CPU time that each library takes for them, loading included.
 *
 *   cc -O2 -static bench/naming.c $(pkg-config --static --cflags --libs perfcore) -lbacktrace -o naming
 *   ./naming [-n ADDRESSES] [-t TURNS] ELF...
 *
 * Link it statically: libbacktrace also loads the DWARF of every library in its process.
 * With -t 0 it only compares. libbacktrace misreads a few inlined calls and lacks some units, so it
 * fails only if more than one answer in 200 differs. With -x, none may differ or be lacking. */
#define _GNU_SOURCE
#include <backtrace.h>
#include <elf.h>
#include <perfcore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { DETAILS = PERFCORE_LINES | PERFCORE_INLINES, PID = 1 };

static const char *path;
static Elf64_Phdr code;
static uint64_t *addresses;
static size_t count = 1000000;
static int is_exact;
static perfcore_context *context;
/* Every answer is added to this, so that each library's results are really read. */
static volatile size_t checksum;

static void require(int holds, const char *problem) {
    if (!holds) fprintf(stderr, "naming: %s: %s\n", path, problem), exit(1);
}

static void ok(perfcore_status status) { require(status == PERFCORE_OK, perfcore_context_message(context)); }

static void read_at(FILE *file, uint64_t offset, void *to, size_t size) {
    require(fseek(file, (long)offset, SEEK_SET) == 0 && fread(to, size, 1, file) == 1, "it is truncated");
}

/* Picks addresses evenly from the largest section of code. */
static void pick_addresses(void) {
    FILE *file = fopen(path, "rb");
    Elf64_Ehdr header;
    Elf64_Shdr section, text = {0};
    require(file != NULL, "it cannot be opened");
    read_at(file, 0, &header, sizeof header);
    require(memcmp(header.e_ident, ELFMAG "\2", 5) == 0, "it is no 64-bit ELF file");
    for (size_t i = 0; i < header.e_shnum; i++) {
        read_at(file, header.e_shoff + i * sizeof section, &section, sizeof section);
        if (section.sh_flags & SHF_EXECINSTR && section.sh_size > text.sh_size) text = section;
    }
    require(text.sh_size != 0, "it has no code");
    for (size_t i = 0; i < header.e_phnum; i++) {
        read_at(file, header.e_phoff + i * sizeof code, &code, sizeof code);
        if (code.p_type == PT_LOAD && text.sh_addr - code.p_vaddr < code.p_filesz) break;
    }
    fclose(file);
    uint64_t random = 17;
    for (size_t i = 0; i < count; i++) {
        random = random * 6364136223846793005u + 1442695040888963407u;
        addresses[i] = text.sh_addr + (random >> 24) % text.sh_size;
    }
}

static void ignore_error(void *user, const char *message, int number) { (void)user, (void)message, (void)number; }

static int add_frame(void *user, uintptr_t pc, const char *file, int line, const char *function) {
    (void)user, (void)pc;
    checksum += (size_t)line + (size_t)file + (size_t)function;
    return 0;
}

static int add_symbols(void *user, size_t index, const perfcore_symbol *symbol) {
    for (; symbol; symbol = symbol->outer) add_frame(user, index, symbol->file, (int)symbol->line, symbol->function);
    return 0;
}

static perfcore_binary_options options_for(uint32_t flags) {
    return (perfcore_binary_options){
        .size = sizeof(perfcore_binary_options), .flags = flags, .details = DETAILS, .path = path};
}

/* libbacktrace takes the file for this program's own, which is loaded at its link-time addresses. */
static void with_libbacktrace(uint32_t flags) {
    struct backtrace_state *state = backtrace_create_state(path, 0, ignore_error, NULL);
    (void)flags;
    for (size_t i = 0; i < count; i++) backtrace_pcinfo(state, addresses[i], add_frame, ignore_error, NULL);
}

static void with_one_call(uint32_t flags) {
    perfcore_binary_options options = options_for(flags);
    ok(perfcore_symbolize(context, &options, addresses, count, add_symbols, NULL));
}

static void with_binary(uint32_t flags) {
    perfcore_binary_options options = options_for(flags);
    perfcore_binary *binary;
    ok(perfcore_binary_new(context, &options, &binary));
    ok(perfcore_binary_symbolize(binary, addresses, count, add_symbols, NULL));
}

static void in_session(uint32_t flags, size_t batch, perfcore_symbol_fn take, void *user) {
    perfcore_session_options options = {.size = sizeof options, .flags = flags | PERFCORE_SEARCH_DISK};
    uint64_t lead = code.p_vaddr % 4096;
    perfcore_mapping mapping = {.size = sizeof mapping, .path = path, .pid = PID, .start = code.p_vaddr - lead,
                                .length = (lead + code.p_filesz + 4095) / 4096 * 4096,
                                .file_offset = code.p_offset - lead};
    perfcore_frame *frames = malloc(batch * sizeof *frames);
    const perfcore_symbol **symbols = malloc(batch * sizeof *symbols);
    perfcore_session *session;
    ok(perfcore_session_new(context, &options, &session));
    ok(perfcore_session_add_mapping(session, &mapping));
    for (size_t first = 0; first < count; first += batch) {
        size_t some = count - first < batch ? count - first : batch;
        ok(perfcore_session_locate(session, PID, addresses + first, some, some, frames));
        ok(perfcore_session_symbolize(session, frames, some, DETAILS, symbols));
        for (size_t i = 0; i < some; i++) take(user, first + i, symbols[i]);
    }
}

static void with_session(uint32_t flags) { in_session(flags, 1000, add_symbols, NULL); }

static void with_one_batch(uint32_t flags) { in_session(flags, count, add_symbols, NULL); }

/* An answer as text. Paths lose their folders, which the two libraries join differently. The
 * outermost function loses its name, since perfcore takes that from the symbol table. */
struct answer {
    char text[1 << 16];
    size_t length, before_name;
};

static int write_frame(void *user, uintptr_t pc, const char *file, int line, const char *function) {
    struct answer *answer = user;
    const char *slash = file ? strrchr(file, '/') : NULL;
    size_t room = sizeof answer->text - answer->length;
    (void)pc;
    if (room < 2048) return 0;
    answer->length += (size_t)sprintf(answer->text + answer->length, " %.200s:%d", slash ? slash + 1 : "", line);
    answer->before_name = answer->length;
    answer->length += (size_t)sprintf(answer->text + answer->length, " %.1500s", function ? function : "");
    return 0;
}

struct comparison {
    struct backtrace_state *state;
    size_t compared, inlined, different, only_ours;
    int is_quiet;
};

static int compare_one(void *user, size_t index, const perfcore_symbol *symbol) {
    static struct answer ours, theirs;
    struct comparison *so_far = user;
    /* libbacktrace gives the padding between functions the line before it. */
    if (symbol->miss != PERFCORE_MISS_NONE) return 0;
    so_far->compared++;
    so_far->inlined += symbol->outer != NULL;
    ours.length = theirs.length = theirs.before_name = 0;
    for (; symbol; symbol = symbol->outer) write_frame(&ours, 0, symbol->file, (int)symbol->line, symbol->function);
    backtrace_pcinfo(so_far->state, addresses[index], write_frame, ignore_error, &theirs);
    ours.text[ours.before_name] = theirs.text[theirs.before_name] = 0;
    if (strcmp(ours.text, theirs.text) == 0) return 0;
    if (!is_exact && strcmp(theirs.text, " :0") == 0) so_far->only_ours++;
    else if (so_far->different++ < 2 && !so_far->is_quiet)
        fprintf(stderr, "  %#llx\n    perfcore:    %.400s\n    libbacktrace:%.400s\n",
                (unsigned long long)addresses[index], ours.text, theirs.text);
    return 0;
}

static void compare(uint32_t flags) {
    struct comparison all[3] = {{backtrace_create_state(path, 0, ignore_error, NULL), 0, 0, 0, 0, 1}};
    perfcore_binary_options options = options_for(flags);
    perfcore_binary *binary;
    all[1] = all[2] = all[0];
    all[0].is_quiet = 0;
    ok(perfcore_symbolize(context, &options, addresses, count, compare_one, &all[0]));
    ok(perfcore_binary_new(context, &options, &binary));
    ok(perfcore_binary_symbolize(binary, addresses, count, compare_one, &all[1]));
    in_session(flags, 1000, compare_one, &all[2]);
    printf("%s: %zu addresses have a symbol, %zu are in inlined code; libbacktrace differs for %zu, and lacks %zu\n",
           path, all[0].compared, all[0].inlined, all[0].different, all[0].only_ours);
    for (int way = 1; way < 3; way++)
        require(memcmp(all, all + way, offsetof(struct comparison, is_quiet)) == 0, "perfcore's calls disagree");
    require(all[0].compared - all[0].only_ours > count / 2, "most addresses cannot be compared");
    require(all[0].different <= (is_exact ? 0 : count / 200), "too many answers differ");
}

/* Each run has a process of its own, since libbacktrace never frees anything. */
static struct rusage run(void (*way)(uint32_t), uint32_t flags) {
    struct rusage usage;
    int status;
    fflush(stdout);
    pid_t child = fork();
    if (child == 0) {
        ok(perfcore_context_new(NULL, &context));
        way(flags);
        exit(0);
    }
    if (child < 0 || wait4(child, &status, 0, &usage) != child || status != 0) exit(1);
    return usage;
}

static void measure(int turns) {
    /* libbacktrace does not demangle, so the first figure of each way is the like-for-like one. */
    static const uint32_t flags[2] = {PERFCORE_KEEP_MANGLED, 0};
    struct {
        const char *name;
        void (*run)(uint32_t);
        double seconds[2];
        long kilobytes;
    } ways[] = {{"libbacktrace", with_libbacktrace, {1e9, 1e9}, 0},
                {"perfcore_symbolize", with_one_call, {1e9, 1e9}, 0},
                {"perfcore_binary", with_binary, {1e9, 1e9}, 0},
                {"session, by 1000", with_session, {1e9, 1e9}, 0},
                {"session, at once", with_one_batch, {1e9, 1e9}, 0}};
    const size_t way_count = sizeof ways / sizeof *ways;
    for (int turn = 0; turn < turns; turn++)
        for (size_t way = 0; way < way_count; way++)
            for (int form = 0; form < (way == 0 ? 1 : 2); form++) {
                struct rusage used = run(ways[way].run, flags[form]);
                double seconds = (double)(used.ru_utime.tv_sec + used.ru_stime.tv_sec) +
                                 (double)(used.ru_utime.tv_usec + used.ru_stime.tv_usec) / 1e6;
                if (seconds < ways[way].seconds[form]) ways[way].seconds[form] = seconds;
                if (form == 0) ways[way].kilobytes = used.ru_maxrss;
            }
    printf("  %-20s %8s %6s %8s %10s\n", "", "CPU", "ratio", "memory", "demangled");
    for (size_t way = 0; way < way_count; way++) {
        const double *seconds = ways[way].seconds, theirs = ways[0].seconds[0];
        printf("  %-20s %6.3f s %6.2f %5ld MB", ways[way].name, seconds[0], seconds[0] / theirs,
               ways[way].kilobytes / 1000);
        printf(way == 0 ? "\n" : " %10.2f\n", seconds[1] / theirs);
    }
}

int main(int argc, char **argv) {
    int turns = 5, option;
    while ((option = getopt(argc, argv, "n:t:x")) != -1 && option != '?') {
        if (option == 'n') count = strtoul(optarg, NULL, 10);
        if (option == 't') turns = atoi(optarg);
        is_exact |= option == 'x';
    }
    if (option == '?' || optind == argc || count == 0 || !(addresses = calloc(count, sizeof *addresses))) {
        fputs("usage: naming [-n ADDRESSES] [-t TURNS] [-x] ELF...\n", stderr);
        return 2;
    }
    for (; optind < argc; optind++) {
        path = argv[optind];
        char *full = realpath(path, NULL);
        require(full != NULL, "it was not found");
        path = full;
        pick_addresses();
        run(compare, PERFCORE_KEEP_MANGLED);
        if (turns > 0) measure(turns);
        free(full);
    }
    return 0;
}
