/* The standard library brings unwind tables, for which a program that aborts on panic has no use. */
SECTIONS { /DISCARD/ : { *(.eh_frame .gcc_except_table .gcc_except_table.*) } } INSERT AFTER .text;

/* Nor has it any for libunwind, which only these would call. A panic still prints its message. */
_Unwind_Backtrace = abort;
_Unwind_GetIP = abort;
_Unwind_Resume = abort;
rust_eh_personality = abort;
