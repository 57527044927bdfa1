/* The standard library brings unwind tables, for which a program that aborts on panic has no use. */
SECTIONS { /DISCARD/ : { *(.eh_frame .pdr .gcc_except_table .gcc_except_table.*) } } INSERT AFTER .text;

/* Nor has it any for libunwind, which only these would call. */
_Unwind_Resume = abort;
rust_eh_personality = abort;
