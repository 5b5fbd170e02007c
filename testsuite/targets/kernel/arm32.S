// A 32-bit program that calls getpid, with 11 as the first argument and 55 as the fifth, and then exits.
    .globl _start
_start:
    mov r0, #11
    mov r4, #55
    mov r7, #20
    svc #0
    mov r0, #0
    mov r7, #1
    svc #0
