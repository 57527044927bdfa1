/* Loads a BPF program that spends its time in a callee, runs its argument, and the program meanwhile. */
#include <linux/bpf.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { STEPS = 3000 };

int main(int count, char **words) {
    static struct bpf_insn code[STEPS] = {
        {.code = BPF_JMP | BPF_CALL, .src_reg = BPF_PSEUDO_CALL, .imm = 1},
        {.code = BPF_JMP | BPF_EXIT},
        {.code = BPF_LDX | BPF_MEM | BPF_W, .src_reg = 1},
    };
    for (int i = 3; i < STEPS; i++) code[i] = (struct bpf_insn){.code = BPF_ALU | BPF_MUL, .imm = 7};
    code[STEPS - 1] = code[1];
    static union bpf_attr load = {.prog_type = BPF_PROG_TYPE_SOCKET_FILTER, .prog_name = "early"}, run;
    static char packet[64];
    load.insns = (long)code, load.insn_cnt = STEPS, load.license = (long)"MIT";
    int program = syscall(SYS_bpf, BPF_PROG_LOAD, &load, sizeof load), status;
    if (program < 0) return 1;
    run.test.prog_fd = program, run.test.repeat = 1000;
    run.test.data_in = (long)packet, run.test.data_size_in = sizeof packet;
    if (!fork()) return execlp("sh", "sh", "-c", words[count - 1], NULL);
    while (!waitpid(-1, &status, WNOHANG)) syscall(SYS_bpf, BPF_PROG_TEST_RUN, &run, sizeof run);
    return status != 0;
}
