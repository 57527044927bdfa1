/* The board mps2-an386. The emulator loads and zeroes data itself, so there is no start-up code. */
MEMORY {
    FLASH : ORIGIN = 0, LENGTH = 4M
    RAM : ORIGIN = 0x20000000, LENGTH = 384K
}
ENTRY(reset)
SECTIONS {
    .text : { KEEP(*(.vectors)) *(.text* .rodata*) } >FLASH
    .data : { *(.data* .bss*) } >RAM
    /DISCARD/ : { *(.ARM.exidx* .ARM.extab*) }
}
