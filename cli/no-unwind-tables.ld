/* The standard library brings unwind tables, for which a program that aborts on panic has no use. */
SECTIONS { /DISCARD/ : { *(.eh_frame .gcc_except_table .gcc_except_table.*) } } INSERT AFTER .text;
