# Users' language level and warnings, and a main of its own.
gpurig_subject(harness_tags SOURCES tags.cpp LIBRARIES gpurig::gtest)
set_target_properties(harness_tags PROPERTIES CXX_STANDARD 17)
target_compile_options(harness_tags PRIVATE -Wpedantic -Wshadow -Wconversion -Wundef)

if(GPURIG_HAVE_CUDA)
  add_library(harness_allocating_library SHARED allocating_library.cpp)
  gpurig_configure_target(harness_allocating_library)
  target_link_libraries(harness_allocating_library PRIVATE CUDA::cudart)
  target_link_options(harness_allocating_library PRIVATE LINKER:-z,relro,-z,now)
  gpurig_subject(harness_after_test SOURCES after_test.cu
                 LIBRARIES gpurig::main harness_allocating_library)
  gpurig_subject(harness_ranks SOURCES ranks.cpp LIBRARIES gpurig::main)
  add_library(context_driver SHARED context_driver.cpp)
  gpurig_configure_target(context_driver)
  set_target_properties(context_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1
                        LIBRARY_OUTPUT_DIRECTORY "${gpurig_BINARY_DIR}/subjects/context_driver")
  gpurig_subject(harness_own_context SOURCES own_context.cpp LIBRARIES gpurig::main context_driver)
  if(GPURIG_BUILD_SUITES)
    include(Mutants.cmake)
  endif()
endif()
