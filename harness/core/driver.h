// Asks the CUDA driver, libcuda.so.1, in this process. Nothing here creates a context.
#pragma once

#include <vector>

#include "core/inventory.h"

namespace gpurig {

// Loads and starts the driver, after which a forked child cannot use CUDA. A sick driver can hang
// or crash here, so the launcher must ask in a child process.
Inventory QueryDriver();

// 1000 * major + 10 * minor of the newest CUDA it supports; 0 when unknown or not loaded.
int DriverVersion();

// The ordinals whose primary context is active. Neither loads nor starts the driver.
std::vector<int> DevicesWithContext();

// The calling thread's context if the program made it with cuCtxCreate; else null. Neither loads
// nor starts the driver.
void* CreatedContext();

// Makes such a context current again. False if it has been destroyed since.
bool RestoreContext(void* context);

}  // namespace gpurig
