/* Tests a session that follows a changing system. check-agent makes its files and runs it, as root.
 * Usage: endless PROCESSES CGROUP */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <malloc.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "check.h"

static perfcore_context *context;
static perfcore_session *session;
static perfcore_sampler *sampler;
static char warnings[4096];

/* What the callbacks have seen since the last `look_for`. */
static struct seen {
    const char *function;
    size_t samples, hits, with_main, switches;
    uint64_t first_time, last_time, cpus;
    uint32_t pid, strangers;
    perfcore_frame frame;
} seen;

static void look_for(const char *function) { seen = (struct seen){.function = function, .pid = seen.pid}; }

static const perfcore_symbol *symbol_of(perfcore_frame frame) {
    const perfcore_symbol *symbol;
    OK(perfcore_session_symbolize(session, &frame, 1, 0, &symbol));
    return symbol;
}

static int on_sample(void *user, const perfcore_sample *sample) {
    (void)user;
    CHECK(sample->time >= seen.last_time);
    seen.last_time = sample->time, seen.first_time = seen.samples ? seen.first_time : sample->time;
    seen.samples += sample->count, seen.strangers += sample->pid != seen.pid, seen.cpus |= 1ull << sample->cpu % 64;
    if (!seen.function || (seen.pid && sample->pid != seen.pid)) return 0;
    if (!SAME(symbol_of(sample->frames[0])->function, seen.function)) return 0;
    seen.hits += sample->count, seen.frame = sample->frames[0];
    if (sample->frame_count > 1 && SAME(symbol_of(sample->frames[1])->function, "main")) seen.with_main += sample->count;
    return 0;
}

static int on_record(void *user, const perfcore_record *record) {
    (void)user;
    return seen.switches += record->kind == PERF_RECORD_SWITCH || record->kind == PERF_RECORD_SWITCH_CPU_WIDE, 0;
}

static void on_warning(void *user, const char *warning) {
    (void)user;
    strncat(warnings, warning, sizeof warnings - strlen(warnings) - 1);
}

static int discard(void *user, const void *bytes, size_t size) { return (void)user, (void)bytes, (void)size, 0; }

static void finish(void) {
    perfcore_sampler_free(sampler), perfcore_session_free(session), perfcore_context_free(context);
    sampler = NULL, session = NULL, context = NULL;
}

/* With no flags, the callbacks get the samples. */
static void start(size_t limit, uint32_t flags) {
    perfcore_context_options budget = {sizeof budget, .limit = limit, .on_warning = on_warning};
    perfcore_session_options options = {sizeof options, .flags = flags};
    if (!flags) options.on_sample = on_sample, options.on_record = on_record;
    finish(), look_for(NULL), *warnings = 0, seen.pid = 0;
    OK(perfcore_context_new(&budget, &context));
    OK(perfcore_session_new(context, &options, &session));
}

/* Each page fault is a sample, so that counts are exact. */
static perfcore_sampler_options faults(uint32_t scope) {
    return (perfcore_sampler_options){sizeof(perfcore_sampler_options), "faults:u", scope, .period = 1,
                                      .ring_pages = scope == PERFCORE_SCOPE_SYSTEM ? 4096 : 0};
}

static void sample(perfcore_sampler_options options) { OK(perfcore_sampler_open(session, &options, &sampler)); }

typedef void toucher(char *page);

static __attribute__((noinline)) void touch(char *page) { *(volatile char *)page = 1; }

static void fault(toucher *function, int count) {
    while (count--) {
        char *page = mmap(NULL, 1, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        function(page), munmap(page, 1);
    }
}

static void save(const char *path, struct file file) {
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0755);
    CHECK(write(fd, file.bytes, file.size) == (ssize_t)file.size && !close(fd));
}

static void run(const char *program) {
    int status;
    if (!vfork()) execl(program, program, (char *)NULL), _exit(1);
    CHECK(wait(&status) > 0 && status == 0);
}

/* Writes one build over the last, loads it, and has it fault ten times. */
static void *load_plugin(const char *build, toucher **function) {
    struct file file = load(build);
    save("plugin.so", file), free(file.bytes);
    void *plugin = dlopen("./plugin.so", RTLD_NOW);
    CHECK(plugin && (*function = *(toucher **)dlsym(plugin, "entry")));
    return fault(*function, 10), plugin;
}

static void each_build_of_a_plugin_has_its_own_names(const char *first, const char *second, uint32_t scope) {
    const char *builds[] = {first, second}, *names[] = {"alpha", "omega"};
    perfcore_frame frames[2];
    toucher *function;
    start(0, 0), seen.pid = getpid(), sample(faults(scope));
    for (int round = 0; round < 2; round++) {
        dlclose(load_plugin(builds[round], &function));
        look_for(names[round]);
        OK(perfcore_sampler_drain(sampler));
        CHECK(seen.hits >= 10 && !*(frames[round] = seen.frame).module->build_id == !!strstr(first, "bare"));
    }
    CHECK(SAME(symbol_of(frames[0])->function, "alpha"));

    /* The first build is gone before its samples are drained, or before they are named. */
    for (int drains_early = 0; drains_early < 2; drains_early++) {
        start(0, 0), seen.pid = getpid(), sample(faults(scope));
        dlclose(load_plugin(first, &function));
        if (drains_early) OK(perfcore_sampler_drain(sampler));
        /* A file's times are only as fine as the kernel's tick. */
        usleep(20000);
        dlclose(load_plugin(second, &function));
        look_for("omega");
        OK(perfcore_sampler_drain(sampler));
        CHECK(seen.hits == 10 || seen.hits == 11);
    }

    start(0, 0);
    for (int round = 0; round < 3; round++) {
        void *plugin = load_plugin(builds[round % 2], &function);
        uint64_t address = (uintptr_t)function;
        OK(perfcore_session_add_process(session, getpid()));
        OK(perfcore_session_locate(session, getpid(), &address, 1, 1, &frames[round % 2]));
        if (round == 1) CHECK(symbol_of(frames[0])->miss == PERFCORE_MISS_OTHER_BUILD);
        if (round == 1) CHECK(SAME(symbol_of(frames[1])->function, "omega"));
        dlclose(plugin);
    }
    CHECK(SAME(symbol_of(frames[1])->function, "omega"));
}

/* A linker's ID need not cover the names of static functions. */
static void a_plugin_may_keep_its_build_id(void) {
    const char *builds[] = {"alpha-same.so", "omega-same.so"};
    toucher *function;
    start(0, 0);
    for (int round = 0; round < 2; round++) {
        void *plugin = load_plugin(builds[round], &function);
        OK(perfcore_session_add_process(session, getpid()));
        CHECK(SAME(name(session, getpid(), (uintptr_t)function)->function, round ? "omega" : "alpha"));
        dlclose(plugin), usleep(20000);
    }
}

static void a_jit_map_is_read_as_it_grows(int samples) {
    static const unsigned char store_and_return[] = {0xc6, 0x07, 0x01, 0xc3};
    const char *names[] = {"first", "second", "again"};
    char path[64], *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    sprintf(path, "/tmp/perf-%d.map", getpid()), unlink(path);
    start(0, 0);
    if (samples) sample(faults(PERFCORE_SCOPE_THREAD));
    else OK(perfcore_session_add_process(session, getpid()));
    CHECK(name(session, getpid(), (uintptr_t)code)->miss == PERFCORE_MISS_NOT_FOUND);
    for (int round = 0; round < 3; round++) {
        uintptr_t function = (uintptr_t)memcpy(code + round % 2 * 16, store_and_return, 4);
        FILE *map = fopen(path, "a");
        CHECK(fprintf(map, "%zx 4 %s\n", (size_t)function, names[round]) > 0 && !fclose(map));
        fault((toucher *)function, 10), look_for(names[round]);
        if (samples) OK(perfcore_sampler_drain(sampler));
        CHECK(samples ? seen.hits == 10 : SAME(name(session, getpid(), function)->function, names[round]));
    }
    unlink(path);
    CHECK(SAME(name(session, getpid(), (uintptr_t)code + 16)->function, "second"));
    munmap(code, 4096);
}

static void own_modules_have_names_and_build_ids(void) {
    void *vdso = dlopen("linux-vdso.so.1", RTLD_NOW | RTLD_NOLOAD);
    uint64_t addresses[] = {(uintptr_t)dlsym(vdso, "__vdso_time"), (uintptr_t)touch};
    perfcore_frame frames[2];
    start(0, 0);
    OK(perfcore_session_add_process(session, getpid()));
    OK(perfcore_session_locate(session, getpid(), addresses, 2, 2, frames));
    CHECK(strstr(symbol_of(frames[0])->function, "time") && SAME(frames[1].module->build_id, getenv("OWN_BUILD_ID")));
}

static void a_fed_file_is_unwound_only_by_its_own_build(const char *binary, size_t limit, int has_callers) {
    struct file recording = load("late.data"), program = load(binary);
    char path[4096];
    start(limit, 0), look_for("hot");
    OK(perfcore_session_add_file(session, PERFCORE_FILE_ELF, realpath("spin", path), program.bytes, program.size));
    OK(perfcore_session_feed(session, recording.bytes, recording.size));
    OK(perfcore_session_finish(session));
    CHECK(seen.samples > 20 && !!seen.with_main == has_callers && (has_callers || !seen.hits));
    CHECK(!!strstr(warnings, "dropped the stack copies") == (limit != 0));
    CHECK(has_callers && !limit ? seen.with_main == seen.hits : seen.with_main < seen.samples / 2);
    finish(), free(recording.bytes), free(program.bytes);
}

static void *idle(void *barrier) { return pthread_barrier_wait(barrier), NULL; }

static void the_limit_on_descriptors_stays(void) {
    enum { THREADS = 20 };
    perfcore_sampler_options options = faults(PERFCORE_SCOPE_PROCESS);
    struct rlimit usual, low, after;
    pthread_barrier_t barrier;
    pthread_t threads[THREADS];
    pthread_barrier_init(&barrier, NULL, THREADS + 1), getrlimit(RLIMIT_NOFILE, &usual), low = usual;
    for (int i = 0; i < THREADS; i++) CHECK(!pthread_create(&threads[i], NULL, idle, &barrier));
    /* Up to the first limit that is enough, which must then be enough for names too. */
    for (low.rlim_cur = THREADS; start(0, 0), !setrlimit(RLIMIT_NOFILE, &low); low.rlim_cur += 1 + low.rlim_cur / 64) {
        perfcore_status status = perfcore_sampler_open(session, &options, &sampler);
        CHECK(!getrlimit(RLIMIT_NOFILE, &after) && after.rlim_cur == low.rlim_cur);
        if (!status) break;
        CHECK(status == PERFCORE_SYSTEM_ERROR && strstr(perfcore_context_message(context), "ulimit -n"));
    }
    fault(touch, 10), look_for("touch");
    OK(perfcore_sampler_drain(sampler));
    CHECK(seen.hits == 10 && low.rlim_cur > THREADS && !setrlimit(RLIMIT_NOFILE, &usual));
    idle(&barrier);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
}

static uint64_t now(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000000000ull + time.tv_nsec;
}

static void move_to(int cpu) {
    cpu_set_t set;
    CPU_ZERO(&set);
    CPU_SET(cpu, &set);
    CHECK(!sched_setaffinity(0, sizeof set, &set));
}

static void a_sampler_takes_a_clock_and_cpus_and_switches(void) {
    const clockid_t clocks[] = {CLOCK_MONOTONIC, CLOCK_MONOTONIC_RAW, CLOCK_BOOTTIME, CLOCK_REALTIME, CLOCK_TAI};
    perfcore_sampler_options options = faults(PERFCORE_SCOPE_THREAD);
    cpu_set_t usual;
    CHECK(!sched_getaffinity(0, sizeof usual, &usual));
    for (options.clock = 0; options.clock <= PERFCORE_CLOCK_TAI; options.clock++) {
        uint64_t before = now(clocks[options.clock]);
        options.cpus = options.clock % 2 ? "1" : NULL, options.flags = options.clock < 2 ? PERFCORE_CONTEXT_SWITCHES : 0;
        /* There is no room to sort all these samples, so the rings must be merged. */
        start(1 << 20, 0), sample(options), look_for("touch");
        for (int turn = 0; turn < 20; turn++) move_to(turn % 2), fault(touch, options.clock ? 10 : 400);
        OK(perfcore_sampler_drain(sampler));
        CHECK(seen.hits == (options.clock ? 10u : 400u) * (options.cpus ? 10 : 20) && seen.cpus == (options.cpus ? 2u : 3u));
        CHECK(before < seen.first_time && seen.last_time < now(clocks[options.clock]));
        CHECK(options.flags ? seen.switches >= 18 : !seen.switches);
    }
    sched_setaffinity(0, sizeof usual, &usual), start(0, 0);
    GIVES(PERFCORE_INVALID_ARGUMENT, perfcore_sampler_open(session, &options, &sampler));
    options.clock = 0, options.cpus = "1-";
    GIVES(PERFCORE_INVALID_ARGUMENT, perfcore_sampler_open(session, &options, &sampler));
    /* The first release had none of these fields. */
    options.size = offsetof(perfcore_sampler_options, cpus), sample(options);
}

static void losses_are_counted_and_made_up_for(void) {
    perfcore_sampler_options options = faults(PERFCORE_SCOPE_THREAD);
    const perfcore_sampler_counts *counts;
    cpu_set_t usual;
    toucher *function;
    CHECK(!sched_getaffinity(0, sizeof usual, &usual));
    options.ring_pages = 1, move_to(0), start(0, 0), sample(options);
    fault(touch, 1000);
    void *plugin = load_plugin("alpha.so", &function);
    OK(perfcore_sampler_drain(sampler));
    fault(touch, 1);
    OK(perfcore_sampler_drain(sampler));
    OK(perfcore_sampler_count(sampler, &counts));
    CHECK(counts->samples == seen.samples && counts->lost > 800 && counts->samples + counts->lost > 1011);
    fault(function, 10), look_for("alpha");
    OK(perfcore_sampler_drain(sampler));
    CHECK(seen.hits == 10);
    dlclose(plugin), sched_setaffinity(0, sizeof usual, &usual);
}

static bool has_ended(void) {
    bool answer;
    OK(perfcore_sampler_drain(sampler));
    OK(perfcore_sampler_has_ended(sampler, &answer));
    return answer;
}

/* A child that faults ten times in a plugin when it is continued. */
static pid_t stopped_child(void) {
    toucher *function;
    if (!(seen.pid = fork())) {
        prctl(PR_SET_PDEATHSIG, SIGKILL), load_plugin("omega.so", &function), raise(SIGSTOP);
        fault(function, 10), _exit(0);
    }
    CHECK(waitpid(seen.pid, NULL, WUNTRACED) > 0);
    return seen.pid;
}

static void the_end_of_the_target_wakes_its_sampler(uint32_t scope) {
    perfcore_sampler_options options = faults(scope);
    struct pollfd ready = {.events = POLLIN};
    finish(), options.id = stopped_child();
    start(0, 0), sample(options), look_for("omega");
    OK(perfcore_sampler_descriptor(sampler, &ready.fd));
    CHECK(!has_ended() && !kill(options.id, SIGCONT));
    do CHECK(poll(&ready, 1, 60000) == 1);
    while (!has_ended());
    OK(perfcore_sampler_stop(sampler));
    CHECK(seen.hits == 10 && wait(NULL) > 0);
}

static void a_process_is_sampled_once_it_is_moved_into_a_cgroup(const char *cgroup) {
    perfcore_sampler_options options = faults(PERFCORE_SCOPE_SYSTEM);
    char path[4096];
    options.cgroup = cgroup, options.flags = PERFCORE_CONTEXT_SWITCHES, start(0, 0);
    GIVES(PERFCORE_SYSTEM_ERROR, perfcore_sampler_open(session, &options, &sampler));
    CHECK(strstr(perfcore_context_message(context), cgroup) && !mkdir(cgroup, 0755));
    sample(options), look_for("omega");
    pid_t child = stopped_child();
    CHECK(!has_ended() && !seen.samples && !seen.switches);
    sprintf(path, "%s/cgroup.procs", cgroup);
    FILE *members = fopen(path, "w");
    CHECK(members && fprintf(members, "%d", child) > 0 && !fclose(members) && !kill(child, SIGCONT) && wait(NULL) > 0);
    CHECK(!has_ended() && seen.hits == 10 && !seen.strangers && seen.switches);
    CHECK(!rmdir(cgroup) && has_ended());
}

/* Runs a program with a path and a build ID that no other has had, and deletes it if asked to. */
static void new_program(struct file *program, int number, int deletes) {
    char path[64], *id = memmem(program->bytes, program->size, "the same", 8);
    sprintf(path, "./program-%d", number);
    if (deletes) {
        CHECK(!unlink(path));
        return;
    }
    CHECK(id), memcpy(id + 8, &number, sizeof number), save(path, *program), run(path);
}

static void *name_itself(void *number) {
    char label[16];
    sprintf(label, "thread-%d", *(int *)number);
    return prctl(PR_SET_NAME, label), fault(touch, 1), NULL;
}

static int open_files(void) {
    int count = 0;
    for (int fd = 0; fd < 1024; fd++) count += fcntl(fd, F_GETFD) >= 0;
    return count;
}

enum habit { WRITES_AND_CLEARS, WALKS_AND_FORGETS, ONLY_DRAINS };

static void memory_stays_flat(int processes, enum habit habit) {
    enum { BATCH = 20 };
    perfcore_sampler_options options = faults(PERFCORE_SCOPE_PROCESS);
    struct file program = load("tiny");
    size_t counted[2] = {0}, allocated[2] = {0};
    int files[2] = {0};
    pthread_t thread;
    options.call_graph = PERFCORE_CALL_GRAPH_UNWIND, options.stack_size = 512, options.ring_pages = 1024;
    start(0, PERFCORE_AGGREGATE), sample(options);
    /* Sums that are never cleared hold their threads, so that agent asks for none. */
    if (habit == ONLY_DRAINS) start(0, PERFCORE_SEARCH_DISK), sample(options);
    for (int done = 0; done < processes; done += BATCH) {
        for (int number = done; number < done + BATCH; number++) {
            new_program(&program, number, 0);
            CHECK(!pthread_create(&thread, NULL, name_itself, &number) && !pthread_join(thread, NULL));
        }
        OK(perfcore_sampler_drain(sampler));
        /* As a new link would, this changes the time of a library that every program has. */
        CHECK(!chmod("libtiny.so", 0755));
        for (int number = done; number < done + BATCH; number++) new_program(&program, number, 1);
        if (habit == WRITES_AND_CLEARS) {
            OK(perfcore_session_write(session, PERFCORE_FORMAT_PPROF, 0, 0, discard, NULL));
            OK(perfcore_session_clear(session));
        } else if (habit == WALKS_AND_FORGETS) {
            look_for("tiny_work");
            OK(perfcore_session_walk(session, on_sample, NULL));
            CHECK(seen.hits == BATCH && seen.with_main == BATCH);
            OK(perfcore_session_forget(session));
        }
        /* The least of the second quarter and of the last, since use rises and falls. */
        int quarter = done * 4 / processes, late = quarter / 2;
        if (quarter % 2 == 0) continue;
        size_t from_malloc = mallinfo2().uordblks + mallinfo2().hblkhd;
        if (!counted[late] || used(context) < counted[late]) counted[late] = used(context);
        if (!allocated[late] || from_malloc < allocated[late]) allocated[late] = from_malloc;
        if (!files[late] || open_files() < files[late]) files[late] = open_files();
    }
    printf("habit %d: %zu then %zu bytes, %zu then %zu from malloc, %d then %d files\n", habit,
           counted[0], counted[1], allocated[0], allocated[1], files[0], files[1]);
    /* Each program's tables take about 30 KiB, and one may linger if a stranger gets its ID. */
    CHECK(counted[1] < counted[0] + (128 << 10) && allocated[1] < allocated[0] + (192 << 10) && files[1] <= files[0] + 4);
    free(program.bytes);
}

static void what_was_given_outlives_its_process(void) {
    struct file program = load("tiny");
    start(0, 0), sample(faults(PERFCORE_SCOPE_PROCESS)), look_for("tiny_work");
    new_program(&program, -1, 0);
    OK(perfcore_sampler_drain(sampler));
    perfcore_frame frame = seen.frame;
    const char *function = symbol_of(frame)->function;
    new_program(&program, -1, 1), look_for(NULL);
    for (int round = 0; round < 100; round++) {
        run("./tiny");
        OK(perfcore_sampler_drain(sampler));
        OK(perfcore_session_clear(session));
    }
    CHECK(SAME(frame.module->name, "program--1") && SAME(function, "tiny_work") && symbol_of(frame)->function == function);
    free(program.bytes);
}

static void processes_that_were_added_go_when_they_end(void) {
    perfcore_mapping mapping = {sizeof mapping, "/described", .pid = 0x7ffffff0, .start = 4096, .length = 4096};
    size_t before = 0;
    start(0, 0);
    OK(perfcore_session_add_mapping(session, &mapping));
    for (int round = 0; round < 200; round++) {
        pid_t child = fork();
        if (!child) prctl(PR_SET_PDEATHSIG, SIGKILL), pause();
        OK(perfcore_session_add_process(session, child));
        CHECK(!kill(child, SIGKILL) && wait(NULL) > 0 && SAME(name(session, child, (uintptr_t)touch)->function, "touch"));
        OK(perfcore_session_forget(session));
        before = round == 50 ? used(context) : before;
    }
    CHECK(used(context) < before + 4096 && name(session, mapping.pid, 5000)->miss == PERFCORE_MISS_NOT_FOUND);
    OK(perfcore_session_remove_process(session, mapping.pid));
    CHECK(name(session, mapping.pid, 5000)->miss == PERFCORE_MISS_UNMAPPED);
}

static int count_first_name(void *count, const perfcore_sample *sample) {
    if (SAME(symbol_of(sample->frames[0])->function, "alpha")) *(size_t *)count += SAME(sample->comm, "first") * sample->count;
    return 0;
}

static void *load_omega(void *function) {
    void *plugin = dlopen("./omega.so", RTLD_NOW);
    CHECK(plugin && (*(toucher **)function = *(toucher **)dlsym(plugin, "entry")));
    return plugin;
}

/* The sampler hears nothing of the second plugin, since another thread loads it. */
static void adding_a_process_changes_only_later_samples(int drains) {
    toucher *function;
    pthread_t thread;
    size_t count = 0;
    void *plugin = dlopen("./alpha.so", RTLD_NOW);
    CHECK(plugin && (function = *(toucher **)dlsym(plugin, "entry")) && !prctl(PR_SET_NAME, "first"));
    start(0, PERFCORE_AGGREGATE), sample(faults(PERFCORE_SCOPE_THREAD));
    fault(function, 10), dlclose(plugin), prctl(PR_SET_NAME, "second");
    CHECK(!pthread_create(&thread, NULL, load_omega, &function) && !pthread_join(thread, &plugin));
    for (int round = 0; round < 100; round++) OK(perfcore_session_add_process(session, getpid()));
    CHECK(SAME(name(session, getpid(), (uintptr_t)function)->function, "omega"));
    fault(function, 20);
    OK(drains ? perfcore_sampler_drain(sampler) : perfcore_sampler_stop(sampler));
    CHECK(SAME(name(session, getpid(), (uintptr_t)function)->function, "omega"));
    look_for("omega");
    OK(perfcore_session_walk(session, on_sample, NULL));
    OK(perfcore_session_walk(session, count_first_name, &count));
    CHECK((seen.hits == 20 || seen.hits == 21) && (count == 10 || count == 11));
    dlclose(plugin);
}

static int count_fibers(void *count, const perfcore_sample *sample) { return *(int *)count += SAME(sample->comm, "fiber"), 0; }

static void what_the_caller_described_stays(int samples) {
    enum { MANY = 100, MADE_UP = 0x7fff0000 };
    perfcore_mapping mapping = {sizeof mapping, "/described", .start = 4096, .length = 4096};
    uint64_t address = (uintptr_t)touch;
    perfcore_frame frame;
    perfcore_stack stack = {sizeof stack, "runs", "fiber", &frame, 1, getpid(), .period = 1};
    start(0, PERFCORE_AGGREGATE);
    if (samples) sample(faults(PERFCORE_SCOPE_THREAD));
    else OK(perfcore_session_add_process(session, getpid()));
    OK(perfcore_session_locate(session, getpid(), &address, 1, 1, &frame));
    for (mapping.pid = MADE_UP; mapping.pid < MADE_UP + MANY; mapping.pid++) OK(perfcore_session_add_mapping(session, &mapping));
    for (int round = 0; round < 8; round++, stack.comm = NULL) {
        int fibers = 0;
        if (samples) OK(perfcore_sampler_drain(sampler));
        for (int i = 0; i < MANY; i++) CHECK(name(session, MADE_UP + i, 5000)->miss == PERFCORE_MISS_NOT_FOUND);
        if (round >= 4) {
            OK(perfcore_session_forget(session));
            continue;
        }
        for (stack.tid = MADE_UP - MANY; stack.tid < MADE_UP; stack.tid++) OK(perfcore_session_add_stack(session, &stack));
        OK(perfcore_session_walk(session, count_fibers, &fibers));
        CHECK(fibers == MANY);
        OK(perfcore_session_clear(session));
    }
}

static void adding_a_process_again_takes_no_memory(int samples) {
    size_t before = 0;
    start(0, 0);
    if (samples) sample(faults(PERFCORE_SCOPE_THREAD));
    for (int round = 0; round < 600; round++) {
        OK(perfcore_session_add_process(session, getpid()));
        before = round == 100 ? used(context) : before;
    }
    CHECK(used(context) < before + 4096);
}

static int count_own_switches(void *count, const perfcore_sample *sample) {
    const perfcore_field *pid = perfcore_sample_field(sample, "prev_pid");
    return *(int *)count += pid && pid->number == (uint64_t)getpid(), 0;
}

static void a_samplers_tracepoints_have_fields(void) {
    int count = 0;
    perfcore_session_options wanted = {sizeof wanted, .on_sample = count_own_switches, .user = &count};
    perfcore_sampler_options options = faults(PERFCORE_SCOPE_THREAD);
    start(0, 0), perfcore_session_free(session);
    OK(perfcore_session_new(context, &wanted, &session));
    options.events = "sched:sched_switch", sample(options);
    for (int round = 0; round < 10; round++) usleep(1000);
    OK(perfcore_sampler_stop(sampler));
    CHECK(count > 0);
}

int main(int argc, char **argv) {
    CHECK(argc == 3);
    for (uint32_t scope = PERFCORE_SCOPE_THREAD; scope <= PERFCORE_SCOPE_SYSTEM; scope++) {
        each_build_of_a_plugin_has_its_own_names("alpha.so", "omega.so", scope);
        each_build_of_a_plugin_has_its_own_names("alpha-bare.so", "omega-bare.so", scope);
    }
    a_plugin_may_keep_its_build_id();
    a_jit_map_is_read_as_it_grows(0), a_jit_map_is_read_as_it_grows(1);
    own_modules_have_names_and_build_ids();
    a_fed_file_is_unwound_only_by_its_own_build("spin", 0, 1);
    a_fed_file_is_unwound_only_by_its_own_build("spin", 400 << 10, 1);
    a_fed_file_is_unwound_only_by_its_own_build("twin", 0, 0);
    the_limit_on_descriptors_stays();
    a_sampler_takes_a_clock_and_cpus_and_switches();
    losses_are_counted_and_made_up_for();
    the_end_of_the_target_wakes_its_sampler(PERFCORE_SCOPE_PROCESS);
    the_end_of_the_target_wakes_its_sampler(PERFCORE_SCOPE_THREAD);
    a_process_is_sampled_once_it_is_moved_into_a_cgroup(argv[2]);
    what_was_given_outlives_its_process();
    processes_that_were_added_go_when_they_end();
    for (int variant = 0; variant < 2; variant++) {
        adding_a_process_changes_only_later_samples(variant);
        what_the_caller_described_stays(variant);
        adding_a_process_again_takes_no_memory(variant);
    }
    a_samplers_tracepoints_have_fields();
    for (enum habit habit = 0; habit <= ONLY_DRAINS; habit++) memory_stays_flat(atoi(argv[1]), habit);
    finish();
    return 0;
}
