gpurig_internal_library(gpurig_execute
  SOURCES gpu_locks.cpp output_slice.cpp own_report.cpp rank_group.cpp result_socket.cpp test_index.cpp
          transcript.cpp verdict.cpp worker.cpp
  LIBRARIES gpurig_process gpurig_schedule gpurig_pugixml)
target_compile_options(gpurig_execute PRIVATE -O1)
