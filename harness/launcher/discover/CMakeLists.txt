find_package(nlohmann_json 3.9 REQUIRED)

# These do nothing for each test, so they are compiled for a fast build.
set(cold_sources binary_listing.cpp
                 command_binaries.cpp ctest_builds.cpp ctest_configurations.cpp ctest_query.cpp
                 ctest_relations.cpp discover.cpp elf_file.cpp entry_command.cpp entry_hints.cpp
                 inspect.cpp invocation.cpp json_walk.cpp libraries.cpp listing.cpp moved_build.cpp
                 probe.cpp probe_answer.cpp search.cpp selection.cpp shard.cpp shard_units.cpp)
gpurig_internal_library(gpurig_discover
  SOURCES classify.cpp googletest_binaries.cpp gpu_dependence.cpp history.cpp listing_file.cpp
          ${cold_sources}
  LIBRARIES gpurig_config gpurig_process ${CMAKE_DL_LIBS})
target_link_libraries(gpurig_discover PRIVATE nlohmann_json::nlohmann_json)
set_source_files_properties(${cold_sources} PROPERTIES COMPILE_OPTIONS -O1)
