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

add_library(virtual_own_runtime MODULE own_runtime.cpp)
target_link_libraries(virtual_own_runtime PRIVATE CUDA::cudart_static)
# A toolkit may come without the driver's stub.
gpurig_subject(virtual_limits SOURCES limits.cu LIBRARIES GTest::gtest_main ${CMAKE_DL_LIBS}
               $<IF:$<TARGET_EXISTS:CUDA::cuda_driver>,CUDA::cuda_driver,fake_driver>)
add_dependencies(virtual_limits virtual_own_runtime)
set_property(TARGET virtual_limits APPEND PROPERTY BUILD_RPATH "${CMAKE_CURRENT_BINARY_DIR}")
if(TARGET CUDA::cublas)
  target_link_libraries(virtual_limits PRIVATE CUDA::cublas)
  target_compile_definitions(virtual_limits PRIVATE HAVE_CUBLAS=1)
endif()

# One program, built in the ways that users build theirs.
foreach(variant "" _asan _tsan _per_thread _no_ptx _static)
  gpurig_subject(virtual_program${variant} SOURCES program.cu)
endforeach()
target_compile_options(virtual_program_asan PRIVATE -Xcompiler=-fsanitize=address,-g1,-O2)
target_link_options(virtual_program_asan PRIVATE -fsanitize=address)
target_compile_options(virtual_program_tsan PRIVATE -Xcompiler=-fsanitize=thread,-g1)
target_link_options(virtual_program_tsan PRIVATE -fsanitize=thread)
target_compile_options(virtual_program_per_thread PRIVATE --default-stream=per-thread)
set_target_properties(virtual_program_no_ptx PROPERTIES CUDA_ARCHITECTURES 75-real)
set_target_properties(virtual_program_static PROPERTIES CUDA_RUNTIME_LIBRARY Static)
