/* An adapter is one segment of code, which is mapped from a file, and then its variables, which start as zeros. */
PHDRS {
    code PT_LOAD FILEHDR PHDRS FLAGS(5);
    variables PT_LOAD FLAGS(6);
    frames PT_GNU_EH_FRAME;
    identity PT_NOTE;
}

SECTIONS {
    . = SIZEOF_HEADERS;
    .note.gnu.build-id : { *(.note.gnu.build-id) } :code :identity
    .text : { *(.text .text.*) } :code
    .rodata : { *(.rodata .rodata.*) }
    .stapsdt.base : { *(.stapsdt.base) }
    .eh_frame_hdr : { *(.eh_frame_hdr) } :code :frames
    .eh_frame : { *(.eh_frame) } :code
    /* Some linkers insist on the tables' reserved words. Any other entry would come with a relocation. */
    .got : { *(.got .got.plt) }
    .unwanted : { *(.data .data.* .rela.*) }
    .bss ALIGN(CONSTANT(MAXPAGESIZE)) : { *(.bss .bss.*) } :variables
    /DISCARD/ : { *(.dynamic .dynsym .dynstr .gnu.hash .hash .interp .comment) }
}

ASSERT(SIZEOF(.unwanted) == 0, "an adapter can have no initialised variables, and no pointers in its constants")
