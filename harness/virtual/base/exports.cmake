# Lists what the preload exports, from the toolkit that it is built against.

# The C functions of a shared library whose names match a pattern.
function(gpurig_library_functions result library pattern)
  execute_process(COMMAND "${CMAKE_NM}" -D --defined-only "${library}"
                  OUTPUT_VARIABLE symbols COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCHALL " [TW] ${pattern}[A-Za-z0-9_]*" names "${symbols}")
  list(TRANSFORM names REPLACE "^ . " "")
  set(${result} ${names} PARENT_SCOPE)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${library}")
endfunction()

# The definition of a macro that calls X with each of the further arguments.
function(gpurig_macro_of result name)
  list(TRANSFORM ARGN REPLACE ".+" " \\\\\n  X(\\0)")
  list(JOIN ARGN "" calls)
  set(${result} "#define ${name}(X)${calls}\n" PARENT_SCOPE)
endfunction()

# Writes a macro that calls X(index, name, family) for each export, sorted by name.
function(gpurig_write_exports file)
  get_target_property(runtime_library CUDA::cudart IMPORTED_LOCATION)
  gpurig_library_functions(kRuntime "${runtime_library}" "_*cuda")

  set(kDriver cuInit cuGetProcAddress cuGetProcAddress_v2 cuCtxGetCurrent cuDeviceGet)
  if(CUDA_cuda_driver_LIBRARY)
    gpurig_library_functions(listed "${CUDA_cuda_driver_LIBRARY}" "cu[A-Z]")
    list(APPEND kDriver ${listed})
  endif()

  # These libraries carry their own runtime. No work reaches one without a handle from this list.
  set(kLibrary
    cublasCreate_v2 cublasInit cublasLtCreate cublasXtCreate cudnnCreate
    cufftCreate cufftPlan1d cufftPlan2d cufftPlan3d cufftPlanMany curandCreateGenerator
    cusolverDnCreate cusolverMgCreate cusolverRfCreate cusolverSpCreate
    cusparseCreate cusparseLtInit cutensorCreate)

  set(entries)
  foreach(family kRuntime kDriver kLibrary)
    list(TRANSFORM ${family} APPEND ", ${family}")
    list(APPEND entries ${${family}})
  endforeach()
  list(REMOVE_DUPLICATES entries)
  list(SORT entries)

  set(index 0)
  set(text "#define GPURIG_EXPORTS(X)")
  foreach(entry IN LISTS entries)
    string(APPEND text " \\\n  X(${index}, ${entry})")
    math(EXPR index "${index} + 1")
  endforeach()
  file(CONFIGURE OUTPUT "${file}" CONTENT "${text}\n")
endfunction()

# Writes a macro that calls X(name) for each function of the runtime that is long enough to patch.
function(gpurig_write_static_runtime file)
  get_target_property(runtime_library CUDA::cudart IMPORTED_LOCATION)
  gpurig_library_functions(names "${runtime_library}" "_*cuda")
  list(FILTER names EXCLUDE REGEX "^__cuda(LaunchKernel|GetProcAddress)")
  gpurig_macro_of(text GPURIG_STATIC_RUNTIME ${names})
  file(CONFIGURE OUTPUT "${file}" CONTENT "${text}")
endfunction()
