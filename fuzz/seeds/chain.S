// Functions that each have one caller, and a stack of them, for the target `cut_stacks`.
// Each frame is two words, with the return address in the second.

#ifdef __aarch64__
#define CALL bl
#define RETURN_ADDRESS x30
#define ENTER stp x29, x30, [sp, -16]!; .cfi_def_cfa_offset 16; .cfi_offset x30, -8
#else
#define CALL call
#define RETURN_ADDRESS %rip
#define ENTER push %rbx; .cfi_def_cfa_offset 16
#endif

#define FUNCTION(name, body) .type name, %function; name: .cfi_startproc; body; nop; .cfi_endproc; .size name, . - name

.text
FUNCTION(start, .cfi_undefined RETURN_ADDRESS; CALL outer; 1:)
FUNCTION(outer, ENTER; CALL middle; 2:)
FUNCTION(middle, ENTER; CALL inner; 3:)
FUNCTION(inner, ENTER; CALL inner; 4: CALL leaf; 5:)
FUNCTION(leaf, ENTER; 6:)

.section .stack, ""
.quad 6b, 0, 5b, 0, 4b, 0, 4b, 0, 3b, 0, 2b, 0, 1b
