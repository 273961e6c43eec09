# How gpurig's own libraries and tests are declared.

# Warnings, sanitizers and include paths for one of our targets.
function(gpurig_configure_target target)
  set(flags -Wall -Wextra -Wno-missing-field-initializers)
  if(GPURIG_WERROR)
    list(APPEND flags -Werror)
    target_compile_options(${target} PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:-Werror=all-warnings>)
  endif()
  list(JOIN flags "," host_flags)
  target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:${flags}>"
                         "$<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=${host_flags}>")
  if(GPURIG_SANITIZE)
    target_compile_options(${target} PRIVATE
      "$<$<COMPILE_LANGUAGE:CXX>:-fsanitize=address,undefined;-fno-sanitize-recover=all;-g1>")
    target_link_options(${target} PRIVATE -fsanitize=address,undefined)
  endif()
  target_include_directories(${target} PRIVATE "${gpurig_SOURCE_DIR}/harness"
                             "${gpurig_SOURCE_DIR}/harness/include")
endfunction()

# A target that only holds a precompiled header for others to reuse.
function(gpurig_header_bundle name)
  file(CONFIGURE OUTPUT "${gpurig_BINARY_DIR}/bundles/${name}.cpp" CONTENT "")
  add_library(${name} OBJECT EXCLUDE_FROM_ALL "${gpurig_BINARY_DIR}/bundles/${name}.cpp")
  gpurig_configure_target(${name})
  target_precompile_headers(${name} PRIVATE
    <algorithm> <array> <atomic> <chrono> <condition_variable> <deque> <filesystem> <fstream>
    <functional> <map> <memory> <mutex> <optional> <set> <span> <sstream> <string> <thread>
    <unordered_map> <variant> <vector> <fmt/core.h> ${ARGN})
  target_link_libraries(${name} PRIVATE gpurig_fmt)
endfunction()

# fmt, compiled once and linked statically. Include <fmt/core.h> alone.
add_library(gpurig_fmt STATIC EXCLUDE_FROM_ALL "${CMAKE_CURRENT_LIST_DIR}/fmt_library.cpp")
target_include_directories(gpurig_fmt SYSTEM PUBLIC
                           $<TARGET_PROPERTY:fmt::fmt,INTERFACE_INCLUDE_DIRECTORIES>)
if(fmt_VERSION VERSION_GREATER_EQUAL 11)
  # Newer versions declare fmt::format in that header only on request.
  target_compile_definitions(gpurig_fmt PUBLIC FMT_DEPRECATED_HEAVY_CORE)
endif()

gpurig_header_bundle(gpurig_source_headers)
if(GPURIG_BUILD_TESTS)
  gpurig_header_bundle(gpurig_test_headers <gtest/gtest.h>)
  target_compile_options(gpurig_test_headers PRIVATE -O0)
  target_link_libraries(gpurig_test_headers PRIVATE GTest::gtest)
endif()

# gpurig_internal_library(name SOURCES file... [LIBRARIES library...])
# A static library that is never installed. It may use fmt.
function(gpurig_internal_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  add_library(${name} STATIC ${arg_SOURCES})
  gpurig_configure_target(${name})
  target_link_libraries(${name} PUBLIC gpurig_fmt ${arg_LIBRARIES})
  target_precompile_headers(${name} REUSE_FROM gpurig_source_headers)
endfunction()

# gpurig_unit_test(name SOURCES file... [LIBRARIES library...])
# A GoogleTest program in build/tests, run by CTest under the label `unit`.
function(gpurig_unit_test name)
  if(NOT GPURIG_BUILD_TESTS)
    return()
  endif()
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  add_executable(${name} ${arg_SOURCES})
  gpurig_configure_target(${name})
  target_compile_options(${name} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-O0>)
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES} gpurig_fmt GTest::gtest_main)
  target_precompile_headers(${name} REUSE_FROM gpurig_test_headers)
  target_compile_options(${name} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-fPIC>) # As the header has.
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${gpurig_BINARY_DIR}/tests")
  add_test(NAME ${name} COMMAND ${name})
  # Property tests draw the same cases every time; run the program by hand for fresh ones.
  set_tests_properties(${name} PROPERTIES LABELS unit ENVIRONMENT RC_PARAMS=seed=1)
  set_property(GLOBAL APPEND PROPERTY GPURIG_UNIT_TESTS ${name})
endfunction()

# gpurig_subject(name SOURCES file... [LIBRARIES library...])
# A program in build/subjects that the checks under qa/checks drive from outside.
function(gpurig_subject name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  add_executable(${name} ${arg_SOURCES})
  gpurig_configure_target(${name})
  target_compile_options(${name} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-O0>
                         $<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=-O0>)
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${gpurig_BINARY_DIR}/subjects")
endfunction()
