find_package(nlohmann_json REQUIRED)

gpurig_internal_library(gpurig_merge
  SOURCES merge.cpp read_report.cpp test_identity.cpp
  LIBRARIES gpurig_report)
target_link_libraries(gpurig_merge PRIVATE nlohmann_json::nlohmann_json)
set_source_files_properties(merge.cpp read_report.cpp test_identity.cpp
                            PROPERTIES COMPILE_OPTIONS -O1)
