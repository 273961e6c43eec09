// The exported CUDA symbols. Each is a stub that asks gpurig_route() which function serves the
// call.
#include "virtual/base/export_list.h"
#include "virtual/base/stub.h"
#include "virtual/front/handler.h"

// What all stubs share: it saves the argument registers around the call of their routing function.
asm(R"(
  .pushsection .text
  .globl gpurig_enter
  .hidden gpurig_enter
  .type gpurig_enter, %function
gpurig_enter:
  .cfi_startproc
  .irp reg, rdi, rsi, rdx, rcx, r8, r9, rax
  push %\reg
  .cfi_adjust_cfa_offset 8
  .endr
  sub $128, %rsp
  .cfi_adjust_cfa_offset 128
  .irp n, 0, 1, 2, 3, 4, 5, 6, 7
  movups %xmm\n, 16*\n(%rsp)
  .endr
  mov 184(%rsp), %rcx
  mov %rsi, %rdx
  mov %rdi, %rsi
  mov %r11, %rdi
  call *%r10
  mov %rax, %r11
  .irp n, 0, 1, 2, 3, 4, 5, 6, 7
  movups 16*\n(%rsp), %xmm\n
  .endr
  add $128, %rsp
  .cfi_adjust_cfa_offset -128
  .irp reg, rax, r9, r8, rcx, rdx, rsi, rdi
  pop %\reg
  .cfi_adjust_cfa_offset -8
  .endr
  jmp *%r11
  .cfi_endproc
  .popsection
)");

// They lie in the order of their indices. A program may define a function of the same name, so that
// is how to find one.
asm(".pushsection .text\n .balign 32\n .hidden gpurig_stubs\ngpurig_stubs:\n .popsection");
#define GPURIG_DEFINE(index, name, family) \
  GPURIG_STUB("globl", #name, "mov $" #index ", %r11d", gpurig_route)
GPURIG_EXPORTS(GPURIG_DEFINE)

extern "C" [[gnu::visibility("hidden")]] char gpurig_stubs[][32];

void* gpurig::virt::StubOf(const Export& call) { return gpurig_stubs[call.index]; }
