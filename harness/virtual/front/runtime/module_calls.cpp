// The calls by which nvcc's generated code registers a program's device code, and its variables.
#include "virtual/front/calls.h"

namespace gpurig::virt {
namespace {

Modules& TheModules() { return TheMachine().modules; }

// The handle that we give nvcc's code is the address of a FatBinary.
FatBinary& BinaryOf(void** handle) { return *reinterpret_cast<FatBinary*>(handle); }

void** RegisterFatBinary(void* wrapper) {
  return ForkedAfterStart() ? nullptr : reinterpret_cast<void**>(&TheModules().Register(wrapper));
}

void NothingToRegister(void** /*handle*/) {}

void UnregisterFatBinary(void** handle) {
  if (!ForkedAfterStart()) TheModules().Unregister(BinaryOf(handle));
}

// These take further arguments, which say nothing that the PTX does not.
void RegisterFunction(void** handle, const void* function, char* /*stub*/, const char* name) {
  if (ForkedAfterStart()) return;
  TheMachine().kernels.Register(function, name);
  TheModules().AddKernel(BinaryOf(handle), function, name);
}

void RegisterVariable(void** handle, const void* variable, char* /*stub*/, const char* name) {
  if (!ForkedAfterStart()) TheModules().AddVariable(BinaryOf(handle), variable, name);
}

void RegisterManaged(void** handle, void** pointer, char* /*stub*/, const char* name,
                     int /*external*/, std::size_t size) {
  if (!ForkedAfterStart())
    TheModules().AddManaged(ThisCaller(), BinaryOf(handle), pointer, name, size);
}

// Called before host code first touches a managed variable.
char InitModule(void** handle) {
  if (!ForkedAfterStart()) TheModules().InitialiseManaged(ThisCaller(), BinaryOf(handle));
  return 1;
}

cudaError_t GetSymbolAddress(void** address, const void* symbol) {
  const AllocationPtr variable = TheModules().FindVariable(ThisCaller(), symbol);
  return variable ? Answer(address, variable->data()) : cudaErrorInvalidSymbol;
}

cudaError_t GetSymbolSize(std::size_t* size, const void* symbol) {
  const AllocationPtr variable = TheModules().FindVariable(ThisCaller(), symbol);
  return variable ? Answer(size, variable->size) : cudaErrorInvalidSymbol;
}

}  // namespace

void AddModuleCalls(Calls& calls) {
  Add(calls.emulated, {
                          BareHandler<RegisterFatBinary>("__cudaRegisterFatBinary"),
                          BareHandler<NothingToRegister>("__cudaRegisterFatBinaryEnd"),
                          BareHandler<NothingToRegister>("__cudaRegisterHostVar"),
                          BareHandler<NothingToRegister>("__cudaRegisterUnifiedTable"),
                          BareHandler<UnregisterFatBinary>("__cudaUnregisterFatBinary"),
                          BareHandler<RegisterFunction>("__cudaRegisterFunction"),
                          BareHandler<RegisterVariable>("__cudaRegisterVar"),
                          BareHandler<RegisterManaged>("__cudaRegisterManagedVar"),
                          BareHandler<InitModule>("__cudaInitModule"),
                          GPURIG_HANDLER(cudaGetSymbolAddress, GetSymbolAddress),
                          GPURIG_HANDLER(cudaGetSymbolSize, GetSymbolSize),
                      });
}

}  // namespace gpurig::virt
