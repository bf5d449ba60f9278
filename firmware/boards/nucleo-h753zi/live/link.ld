/* Read after the board's own script. panel.c keeps the cache out of this memory. */
MEMORY {
    sram1 : ORIGIN = 0x30000000, LENGTH = 128K
}

SECTIONS {
    .survivors (NOLOAD) : { *(.survivors) } > sram1 AT > sram1

    .dma_buffers (NOLOAD) : ALIGN(32) {
        dma_buffers_start = .;
        *(.dma_buffers)
        . = ALIGN(32);
        dma_buffers_end = .;
    } > sram1 AT > sram1
}
