gpurig_subject(virtual_one_device SOURCES one_device.cu)
target_compile_options(virtual_one_device PRIVATE -UNDEBUG)
gpurig_subject(virtual_two_devices SOURCES two_devices.cu)
gpurig_subject(virtual_device_bugs SOURCES device_bugs.cu LIBRARIES GTest::gtest_main)
gpurig_subject(virtual_process_life SOURCES process_life.cu LIBRARIES GTest::gtest_main)
gpurig_subject(virtual_luck SOURCES luck.cu LIBRARIES GTest::gtest_main)

# Debug information for the mistakes alone, so that both forms of a site are checked.
gpurig_subject(virtual_cases SOURCES legal_calls.cu legal_order.cu mistakes.cu
               LIBRARIES GTest::gtest_main)
set_source_files_properties(mistakes.cu PROPERTIES COMPILE_OPTIONS -Xcompiler=-g1,-fno-optimize-sibling-calls)

gpurig_subject(virtual_features SOURCES graphs.cu sharing.cu LIBRARIES GTest::gtest_main ${CMAKE_DL_LIBS})
# A toolkit may come without these.
if(TARGET CUDA::cuda_driver)
  target_sources(virtual_features PRIVATE driver.cu)
  target_link_libraries(virtual_features PRIVATE CUDA::cuda_driver)
endif()
if(TARGET CUDA::cublas)
  target_sources(virtual_features PRIVATE libraries.cu)
  target_link_libraries(virtual_features PRIVATE CUDA::cublas CUDA::cublasLt)
endif()

add_library(virtual_own_runtime MODULE own_runtime.cpp)
target_link_libraries(virtual_own_runtime PRIVATE CUDA::cudart_static)
target_link_options(virtual_own_runtime PRIVATE -s)
gpurig_subject(virtual_limits SOURCES limits.cu LIBRARIES GTest::gtest_main ${CMAKE_DL_LIBS})
if(TARGET CUDA::cuda_driver)
  target_link_libraries(virtual_limits PRIVATE CUDA::cuda_driver)
  target_compile_definitions(virtual_limits PRIVATE HAVE_DRIVER=1)
endif()
add_dependencies(virtual_limits virtual_own_runtime)
set_property(TARGET virtual_limits APPEND PROPERTY BUILD_RPATH "${CMAKE_CURRENT_BINARY_DIR}")
if(TARGET CUDA::cublas)
  target_link_libraries(virtual_limits PRIVATE CUDA::cublas)
  target_compile_definitions(virtual_limits PRIVATE HAVE_CUBLAS=1)
  if(TARGET CUDA::cusparse AND TARGET CUDA::cusolver AND TARGET CUDA::curand AND TARGET CUDA::cufft)
    target_compile_definitions(virtual_limits PRIVATE HAVE_OTHER_LIBRARIES=1)
  endif()
endif()

# One program, built in the ways that users build theirs.
foreach(variant "" _asan _tsan _per_thread _no_ptx)
  add_library(virtual_program${variant}_code OBJECT program.cu)
  gpurig_configure_target(virtual_program${variant}_code)
  target_compile_options(virtual_program${variant}_code PRIVATE -Xcompiler=-O0)
  gpurig_subject(virtual_program${variant} SOURCES $<TARGET_OBJECTS:virtual_program${variant}_code>)
endforeach()
target_compile_options(virtual_program_asan_code PRIVATE -Xcompiler=-fsanitize=address,-g1,-O2)
target_compile_options(virtual_program_tsan_code PRIVATE -Xcompiler=-fsanitize=thread,-g1)
target_compile_options(virtual_program_per_thread_code PRIVATE --default-stream=per-thread)
set_target_properties(virtual_program_no_ptx_code PROPERTIES CUDA_ARCHITECTURES 75-real)

# gpurig_static_subject(name code [link option...]): that code, with the static runtime.
function(gpurig_static_subject name code)
  gpurig_subject(${name} SOURCES $<TARGET_OBJECTS:${code}>)
  set_target_properties(${name} PROPERTIES CUDA_RUNTIME_LIBRARY Static)
  target_link_options(${name} PRIVATE ${ARGN})
endfunction()

foreach(variant "" _asan _tsan _per_thread)
  gpurig_static_subject(virtual_program${variant}_static virtual_program${variant}_code)
endforeach()
foreach(runtime "" _static)
  target_link_options(virtual_program_asan${runtime} PRIVATE -fsanitize=address)
  target_link_options(virtual_program_tsan${runtime} PRIVATE -fsanitize=thread)
endforeach()
gpurig_static_subject(virtual_program_stripped virtual_program_code -s)
if(TARGET gpurig_virtual)
  gpurig_static_subject(virtual_program_with_names virtual_program_code -s -no-pie
                        "${gpurig_BINARY_DIR}/lib/gpurig/runtime_names.o")
  add_dependencies(virtual_program_with_names gpurig_virtual)
endif()

# Three copies of the static runtime in one process.
add_library(virtual_copy_code OBJECT runtime_copy.cu)
add_library(virtual_linked_copy SHARED $<TARGET_OBJECTS:virtual_copy_code>)
add_library(virtual_opened_copy MODULE $<TARGET_OBJECTS:virtual_copy_code>)
gpurig_subject(virtual_copies SOURCES copies.cpp
               LIBRARIES CUDA::cudart_static virtual_linked_copy gpurig::main ${CMAKE_DL_LIBS})
add_dependencies(virtual_copies virtual_opened_copy)
set_target_properties(virtual_linked_copy virtual_opened_copy virtual_copies
                      PROPERTIES CUDA_RUNTIME_LIBRARY Static)
