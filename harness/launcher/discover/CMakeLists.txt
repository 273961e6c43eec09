find_package(nlohmann_json 3.9 REQUIRED)

# These do nothing for each test, so they are compiled for a fast build.
set(cold_sources ctest_entries.cpp probe_answer.cpp elf_file.cpp inspect.cpp invocation.cpp
                 json_walk.cpp libraries.cpp listing.cpp probe.cpp search.cpp)
gpurig_internal_library(gpurig_discover
  SOURCES classify.cpp discover.cpp history.cpp listing_file.cpp shard.cpp ${cold_sources}
  LIBRARIES gpurig_config gpurig_process ${CMAKE_DL_LIBS})
target_link_libraries(gpurig_discover PRIVATE nlohmann_json::nlohmann_json)
set_source_files_properties(${cold_sources} PROPERTIES COMPILE_OPTIONS -O1)
