/* The vector table, and the two entry points that must not touch the stack. */
    .syntax unified
    .thumb

    .equ CPACR, 0xE000ED88
    .equ PWR, 0x58024800
    .equ PWR_CSR1, 0x04
    .equ PWR_CR3, 0x0C

/* The application enables no interrupt, so the table ends with the core's own exceptions. */
    .section .vectors, "a"
    .global vectors
vectors:
    .word stack_top
    .word reset_entry
    .rept 14
    .word fault_entry
    .endr

    .section .text.reset_entry, "ax"
    .global reset_entry
    .type reset_entry, %function
reset_entry:
    /* Turn the FPU on. */
    ldr r0, =CPACR
    ldr r1, [r0]
    orr r1, r1, #0xF << 20
    str r1, [r0]
    dsb
    isb

    /* Choose the LDO supply. RAM must not be written until ACTVOSRDY says that it has settled. */
    ldr r0, =PWR
    ldr r1, [r0, #PWR_CR3]
    bic r1, r1, #7
    orr r1, r1, #2
    str r1, [r0, #PWR_CR3]
1:  ldr r1, [r0, #PWR_CSR1]
    tst r1, #1 << 13
    beq 1b

    /* Paint the stack, so that its depth can be read later. */
    ldr r0, =stack_bottom
    ldr r1, =stack_top
    ldr r2, =stack_paint
    ldr r2, [r2]
    mov sp, r1
2:  str r2, [r0], #4
    cmp r0, r1
    blo 2b
    b start
    .size reset_entry, . - reset_entry

    .section .text.fault_entry, "ax"
    .type fault_entry, %function
fault_entry:
    /* Fetch the stacked PC and LR, unless the stack has overflowed, and then abandon that stack. */
    movs r0, #0
    movs r1, #0
    ldr r2, =stack_bottom
    cmp sp, r2
    blo 1f
    ldr r0, [sp, #24]
    ldr r1, [sp, #20]
1:  ldr r2, =stack_top
    mov sp, r2
    b report_fault
    .size fault_entry, . - fault_entry
