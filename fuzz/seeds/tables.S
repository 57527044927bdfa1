// Seeds for the targets of src/names.rs. A macro picks one of them.

.macro dump
    .long 0x4a695444, 1, 40, 62, 0, 1; .quad 0, 0
    // The lines of a function, its code, and a move.
    .long 2, 1f - . + 4; .quad 1000000000, 0x100000, 1, 0x100000; .long 7, 0; .asciz "a.js"
1:  .long 0, 2f - . + 4; .quad 1000000001; .long 1, 1; .quad 0x100000, 0x100000, 64, 1
    .asciz "first"; .fill 64, 1, 0x90
2:  .long 1, 64; .quad 1000012000; .long 1, 1; .quad 0x100040, 0x100000, 0x100040, 64, 1
.endm

#if defined lines
dump

#elif defined dex || defined cdex
// The class La; with the method b.
#if defined dex
#define DATA start
start: .asciz "dex\n035"
#else
#define DATA data
start: .asciz "cdex001"
#endif
    .fill 24; .long end - start, 0x70, 0x12345678, 0, 0, 0
    .long 2, 1f - start, 1, 2f - start, 0, 0, 0, 0, 1, 3f - start, 1, 4f - start, end - data, data - start
1:  .long 5f - DATA, 6f - DATA
2:  .long 0
3:  .long 0, 1
4:  .long 0, 1, -1, 0, -1, 0, 7f - DATA, 0
data: .long 0
5:  .asciz "\3La;"
6:  .asciz "\1b"
8:  .short 0, 16 << 5; .long 0, 0, 16; .fill 32
7:  .byte 0, 0, 1, 0, 0, 1; .uleb128 8b - DATA
end:

#elif defined perfcore
.macro block kind, path, words:vararg
    .long \kind, 9f - 8f
8:  .asciz "\path"; .quad \words; .long 64; .asciz "_Z4namev"
9:
.endm
.long 1
block 1, "[kernel.kallsyms]", 0, 0xffffffff81000000
block 3, "/program", 0, 0x400000, 0
block 5, "/program", 0, 0x400000, 64
block 3, "/tmp/perf-1.map", 0, 0, 0x100040
.long 4, 9f - 8f
8: .asciz "/tmp/perf-1.map"; .quad 0, 0; dump
9: .long 2, 8; .ascii "\177ELF\2\1\1\0"

#elif defined simpleperf
// The same file as a structure and as a protocol buffer.
.long 2f - 1f
1: .asciz "/program"; .long 2; .quad 0; .long 1; .quad 0; .long 64; .asciz "name"; .quad 0
2: .long 2f - 1f
1: .byte 10, 8; .ascii "/program"; .byte 16, 2, 34, 8, 16, 64, 26, 4; .ascii "name"
2:

#else
// Two functions, after the byte that picks a 64-bit little-endian binary.
.byte 0
#if defined go_1_2
table: .long 0xfffffffb; .byte 0, 0, 1, 8; .quad 2
#elif defined go_1_16
table: .long 0xfffffffa; .byte 0, 0, 1, 8; .quad 2, 0, 0, 0, 0, 0, 0 + pairs - table
#else
table: .long 0xfffffff1; .byte 0, 0, 1, 8; .quad 2, 0, 0, 0, 0, 0, 0, pairs - table
#endif
#if defined go_1_20
#define WORD .long
#define TEXT 0
#else
#define WORD .quad
#define TEXT 0x11200
#endif
#if defined go_1_2
#define RECORDS table
#else
#define RECORDS pairs
#endif
pairs: WORD TEXT, 1f - RECORDS, TEXT + 64, 2f - RECORDS, TEXT + 256
1: WORD TEXT; .long 3f - table
2: WORD TEXT + 64; .long 4f - table
3: .asciz "main.main"
4: .asciz "main.(*T).run"
#endif
