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

# Writes two macros for the driver: X(name, version, symbol) for each version of each function, in
# rising order, and X(name) for each error. `symbols` gets all the names that the driver exports.
# A function's first version has its plain name, its second has _v2, and so on.
function(gpurig_write_driver_names file symbols)
  find_file(typedefs cudaTypedefs.h PATHS ${CUDAToolkit_INCLUDE_DIRS} NO_DEFAULT_PATH NO_CACHE
            REQUIRED)
  file(READ "${typedefs}" text)
  string(REGEX MATCHALL "\\* ?PFN_cu[A-Za-z0-9]+_v[0-9]+(_pt..)?\\)" found "${text}")
  list(TRANSFORM found REPLACE ".*PFN_([A-Za-z0-9]+)_v([0-9]+)(.*)\\)" "\\1 \\2 \\3")
  list(REMOVE_DUPLICATES found)
  list(SORT found COMPARE NATURAL)
  set(all)
  set(versions)
  foreach(entry IN LISTS found)
    string(REGEX MATCH "(.*) (.*) (.*)" entry "${entry}")
    set(name ${CMAKE_MATCH_1})
    if(CMAKE_MATCH_3)
      list(APPEND all ${symbol_${name}}${CMAKE_MATCH_3})
      continue()
    elseif(symbol_${name})
      math(EXPR rank_${name} "${rank_${name}} + 1")
      set(symbol_${name} ${name}_v${rank_${name}})
    else()
      set(rank_${name} 1)
      set(symbol_${name} ${name})
    endif()
    list(APPEND all ${symbol_${name}})
    list(APPEND versions "\"${name}\", ${CMAKE_MATCH_2}, \"${symbol_${name}}\"")
  endforeach()
  list(FILTER all INCLUDE REGEX "^cu")
  set(${symbols} ${all} PARENT_SCOPE)

  cmake_path(REPLACE_FILENAME typedefs cuda.h OUTPUT_VARIABLE header)
  file(STRINGS "${header}" errors REGEX "^ +CUDA_(SUCCESS|ERROR_[A-Z0-9_]+) += [0-9]+")
  list(TRANSFORM errors REPLACE "^ +([A-Z0-9_]+).*" "\\1")
  gpurig_macro_of(versions_text GPURIG_DRIVER_VERSIONS ${versions})
  gpurig_macro_of(errors_text GPURIG_DRIVER_ERRORS ${errors})
  file(CONFIGURE OUTPUT "${file}" CONTENT "${versions_text}${errors_text}")
endfunction()

# Writes a macro that calls X(index, name, family) for each export, sorted by name.
function(gpurig_write_exports file driver_symbols)
  get_target_property(runtime_library CUDA::cudart IMPORTED_LOCATION)
  gpurig_library_functions(kRuntime "${runtime_library}" "_*cuda")

  set(kDriver ${driver_symbols})
  if(CUDA_cuda_driver_LIBRARY)
    gpurig_library_functions(listed "${CUDA_cuda_driver_LIBRARY}" "cu[A-Z]")
    list(APPEND kDriver ${listed})
  endif()

  # These libraries carry their own runtime. No work reaches one without a handle from this list.
  # Emulated devices refuse these calls, unless interpose/imports.cpp has sent them to a stand-in.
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
