// Exported functions that pass a call on without knowing its signature.
#pragma once

// Defines the function whose `name` is given as a string. It calls
// `void* route(word, first_argument, second_argument, return_address)`, where `load_word` is an
// instruction that puts that word in r11, and jumps to the function that this returns. The
// registers and the stack are then as the program left them, so that function sees the program as
// its direct caller. `binding` is "globl" or "weak". A stub takes at most 32 bytes.
#define GPURIG_STUB(binding, name, load_word, route)                                               \
  asm(".pushsection .text\n .balign 32\n ." binding " " name "\n .type " name ", %function\n" name \
      ":\n endbr64\n" load_word "\n lea " #route "(%rip), %r10\n jmp gpurig_enter\n .size " name   \
      ", . - " name "\n .popsection");
