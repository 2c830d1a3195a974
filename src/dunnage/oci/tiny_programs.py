"""Programs of a few system calls each, for a container whose image offers none.

- `receive FILE` reads a size, as 8 bytes with the lowest first, and copies that much more of its
  input to FILE.
- `launch MARKER PROGRAM ARGUMENT...` waits until the file MARKER exists, and becomes PROGRAM.
- `idle` sleeps for ever.
- `copy /blobs/NAME...` copies each file into the working directory, as far as it can.

Each line below is one instruction: its bytes, and then its assembly, which GNU as turns into them
(in Intel syntax for amd64). A comment follows `;`. A test runs the assembler on every listing.
"""

from __future__ import annotations

import struct

from dunnage.errors import DunnageError

_AMD64 = {
    "receive": """
        488b5c2410            mov rbx, [rsp+16]
        4881ec00000100        sub rsp, 0x10000
        31ff                  xor edi, edi
        4889e6                mov rsi, rsp
        ba08000000            mov edx, 8
        31c0                  xor eax, eax
        0f05                  syscall  ; read(0, stack, 8): the size
        4883f808              cmp rax, 8
        7545                  jne fail
        488b2c24              mov rbp, [rsp]
        4889df                mov rdi, rbx
        be41020000            mov esi, 0x241
        baed010000            mov edx, 0x1ed
        b802000000            mov eax, 2
        0f05                  syscall  ; open(FILE, write|create|truncate, 0755)
        89c3                  mov ebx, eax
        31ff            more: xor edi, edi
        4885ed                test rbp, rbp
        7429                  je end
        4889e6                mov rsi, rsp
        ba00000100            mov edx, 0x10000
        31c0                  xor eax, eax
        0f05                  syscall  ; read(0, stack, 64 KiB)
        4885c0                test rax, rax
        7e13                  jle fail
        4829c5                sub rbp, rax
        89c2                  mov edx, eax
        89df                  mov edi, ebx
        b801000000            mov eax, 1
        0f05                  syscall  ; write(file, stack, as much)
        4839d0                cmp rax, rdx
        74d5                  je more
        bf01000000      fail: mov edi, 1
        b83c000000      end:  mov eax, 60
        0f05                  syscall  ; exit(0 or 1)
    """,
    "launch": """
        488d5c2410            lea rbx, [rsp+16]
        488b2c24              mov rbp, [rsp]
        6800000006            push 0x6000000
        6a00                  push 0
        4889e7          look: mov rdi, rsp
        31f6                  xor esi, esi
        b823000000            mov eax, 35
        0f05                  syscall  ; nanosleep(0.1 s)
        488b3b                mov rdi, [rbx]
        b815000000            mov eax, 21
        0f05                  syscall  ; access(MARKER)
        85c0                  test eax, eax
        75e6                  jne look
        488d7308              lea rsi, [rbx+8]
        488b3e                mov rdi, [rsi]
        488d14eb              lea rdx, [rbx+rbp*8]
        b83b000000            mov eax, 59
        0f05                  syscall  ; execve(PROGRAM, its arguments, environment)
        89c7                  mov edi, eax
        f7df                  neg edi
        b83c000000            mov eax, 60
        0f05                  syscall  ; exit(errno)
    """,
    "idle": """
        b822000000      idle: mov eax, 34
        0f05                  syscall  ; wait for a signal
        ebf7                  jmp idle
    """,
    "copy": """
        488d5c2408            lea rbx, [rsp+8]
        4883c308        next: add rbx, 8
        488b3b                mov rdi, [rbx]
        4885ff                test rdi, rdi
        743a                  je end
        31f6                  xor esi, esi
        b802000000            mov eax, 2
        0f05                  syscall  ; open(FILE, read)
        89c5                  mov ebp, eax
        4883c707              add rdi, 7
        be41020000            mov esi, 0x241
        ba6d010000            mov edx, 0x16d
        b802000000            mov eax, 2
        0f05                  syscall  ; open(its name, write|create|truncate, 0555)
        89c7                  mov edi, eax
        89ee                  mov esi, ebp
        31d2                  xor edx, edx
        41ba00000040          mov r10d, 0x40000000
        b828000000      more: mov eax, 40
        0f05                  syscall  ; sendfile(copy, file, 1 GiB)
        4885c0                test rax, rax
        7ff4                  jg more
        ebba                  jmp next
        b83c000000      end:  mov eax, 60
        0f05                  syscall  ; exit(0)
    """,
}
_ARM64 = {
    "receive": """
        f30b40f9        ldr x19, [sp, 16]
        ff4340d1        sub sp, sp, 0x10000
        000080d2        mov x0, 0
        e1030091        mov x1, sp
        020180d2        mov x2, 8
        e80780d2        mov x8, 63
        010000d4        svc 0    ; read(0, stack, 8): the size
        1f2000f1        cmp x0, 8
        e1020054        b.ne fail
        f40340f9        ldr x20, [sp]
        600c8092        mov x0, -100
        e10313aa        mov x1, x19
        224880d2        mov x2, 0x241
        a33d80d2        mov x3, 0x1ed
        080780d2        mov x8, 56
        010000d4        svc 0    ; open(FILE, write|create|truncate, 0755)
        f30300aa        mov x19, x0
        000080d2  more: mov x0, 0
        d40100b4        cbz x20, end
        e1030091        mov x1, sp
        2200a0d2        mov x2, 0x10000
        e80780d2        mov x8, 63
        010000d4        svc 0    ; read(0, stack, 64 KiB)
        020000f1        subs x2, x0, 0
        ed000054        b.le fail
        940202cb        sub x20, x20, x2
        e00313aa        mov x0, x19
        080880d2        mov x8, 64
        010000d4        svc 0    ; write(file, stack, as much)
        1f0002eb        cmp x0, x2
        60feff54        b.eq more
        200080d2  fail: mov x0, 1
        a80b80d2  end:  mov x8, 93
        010000d4        svc 0    ; exit(0 or 1)
    """,
    "launch": """
        f3430091        add x19, sp, 16
        f40340f9        ldr x20, [sp]
        01c0a0d2        mov x1, 0x6000000
        ff07bfa9        stp xzr, x1, [sp, -16]!
        e0030091  look: mov x0, sp
        010080d2        mov x1, 0
        a80c80d2        mov x8, 101
        010000d4        svc 0    ; nanosleep(0.1 s)
        600c8092        mov x0, -100
        610240f9        ldr x1, [x19]
        020080d2        mov x2, 0
        080680d2        mov x8, 48
        010000d4        svc 0    ; access(MARKER)
        e0feffb5        cbnz x0, look
        61220091        add x1, x19, 8
        200040f9        ldr x0, [x1]
        620e148b        add x2, x19, x20, lsl 3
        a81b80d2        mov x8, 221
        010000d4        svc 0    ; execve(PROGRAM, its arguments, environment)
        e00300cb        neg x0, x0
        a80b80d2        mov x8, 93
        010000d4        svc 0    ; exit(errno)
    """,
    "idle": """
        000080d2  idle: mov x0, 0
        010080d2        mov x1, 0
        020080d2        mov x2, 0
        030080d2        mov x3, 0
        280980d2        mov x8, 73
        010000d4        svc 0    ; wait for a signal
        faffff17        b idle
    """,
    "copy": """
        f3430091        add x19, sp, 16
        618640f8  next: ldr x1, [x19], 8
        a10200b4        cbz x1, end
        600c8092        mov x0, -100
        020080d2        mov x2, 0
        080780d2        mov x8, 56
        010000d4        svc 0    ; open(FILE, read)
        f40300aa        mov x20, x0
        600c8092        mov x0, -100
        211c0091        add x1, x1, 7
        224880d2        mov x2, 0x241
        a32d80d2        mov x3, 0x16d
        010000d4        svc 0    ; open(its name, write|create|truncate, 0555)
        f50300aa        mov x21, x0
        e10314aa        mov x1, x20
        020080d2        mov x2, 0
        0300a8d2        mov x3, 0x40000000
        e80880d2        mov x8, 71
        e00315aa  more: mov x0, x21
        010000d4        svc 0    ; sendfile(copy, file, 1 GiB)
        1f0000f1        cmp x0, 0
        acffff54        b.gt more
        ebffff17        b next
        000080d2  end:  mov x0, 0
        a80b80d2        mov x8, 93
        010000d4        svc 0    ; exit(0)
    """,
}
LISTINGS = {"amd64": _AMD64, "arm64": _ARM64}
_MACHINES = {"amd64": 62, "arm64": 183}
_BASE, _ELF_HEADER, _SEGMENT = 0x400000, 64, 56


def tiny_program(name: str, architecture: str) -> bytes:
    """Build a static Linux executable: one read-only segment, and a non-executable stack."""
    if architecture not in LISTINGS:
        raise DunnageError(
            f"dunnage cannot install a registry on {architecture} nodes, only on amd64 and arm64",
            remedy="Use an external registry, with --registry-url.",
        )
    lines = LISTINGS[architecture][name].strip().splitlines()
    code = b"".join(bytes.fromhex(line.split()[0]) for line in lines)
    start = _ELF_HEADER + 2 * _SEGMENT
    size = start + len(code)
    header = struct.pack(
        "<16sHHIQQQIHHH6x",
        b"\x7fELF\x02\x01\x01",  # 64 bits, lowest byte first
        *(2, _MACHINES[architecture], 1),  # ET_EXEC, and the format's version
        *(_BASE + start, _ELF_HEADER, 0, 0),  # the entry, the segments' table, no sections or flags
        *(_ELF_HEADER, _SEGMENT, 2),
    )
    load = struct.pack("<IIQQQQQQ", 1, 0b101, 0, _BASE, _BASE, size, size, 0x10000)
    stack = struct.pack("<II48x", 0x6474E551, 0b110)
    return header + load + stack + code
