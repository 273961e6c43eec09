find_package(CLI11 2.1 REQUIRED)

set(cold_sources bisect_command.cpp ctest.cpp devices_command.cpp dispatch.cpp exec_command.cpp
                 filter_command.cpp list_command.cpp merge_command.cpp print.cpp
                 resolve_options.cpp run_command.cpp)
gpurig_internal_library(gpurig_cli
  SOURCES command_line.cpp ${cold_sources}
  LIBRARIES gpurig_run gpurig_slurm gpurig_merge gpurig_discover gpurig_report)
target_link_libraries(gpurig_cli PRIVATE CLI11::CLI11)
set_source_files_properties(${cold_sources} PROPERTIES COMPILE_OPTIONS -O1)
# It runs once, and CLI11 takes several times as long to compile when it is optimised.
set_source_files_properties(command_line.cpp PROPERTIES COMPILE_OPTIONS -O0
  SKIP_PRECOMPILE_HEADERS ON COMPILE_DEFINITIONS "GPURIG_VERSION=\"${gpurig_VERSION}\"")

add_executable(gpurig main.cpp)
gpurig_configure_target(gpurig)
target_link_libraries(gpurig PRIVATE gpurig_cli)
set_target_properties(gpurig PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${gpurig_BINARY_DIR}/bin")
