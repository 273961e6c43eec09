find_package(Boost 1.81 REQUIRED CONFIG)
set(boost_process Boost::headers)
if(Boost_VERSION VERSION_GREATER_EQUAL 1.86)
  find_package(Boost REQUIRED CONFIG COMPONENTS process)
  set(boost_process Boost::process)
endif()

gpurig_internal_library(gpurig_process
  SOURCES descriptor.cpp files.cpp guardian.cpp mpi_rank.cpp process.cpp run_command.cpp
          temporary_folder.cpp
  LIBRARIES gpurig_model ${boost_process} Threads::Threads)
set_source_files_properties(process.cpp PROPERTIES
  SKIP_PRECOMPILE_HEADERS ON SKIP_UNITY_BUILD_INCLUSION ON COMPILE_OPTIONS -O0)
if(Boost_VERSION VERSION_LESS 1.86)
  set_source_files_properties(process.cpp PROPERTIES
    COMPILE_DEFINITIONS BOOST_PROCESS_USE_STD_FS)
endif()
target_compile_options(gpurig_process PRIVATE -O1)
