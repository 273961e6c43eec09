gpurig_internal_library(gpurig_execute
  SOURCES command_job.cpp command_verdict.cpp device_events.cpp ending.cpp gpu_locks.cpp mpi_job.cpp
          output_checks.cpp output_slice.cpp own_report.cpp rank_group.cpp rank_verdict.cpp
          result_socket.cpp suite_verdict.cpp test_index.cpp transcript.cpp verdict.cpp worker.cpp
  LIBRARIES gpurig_process gpurig_schedule gpurig_pugixml)
target_compile_options(gpurig_execute PRIVATE -O1)

gpurig_unit_test(execute_test SOURCES command_verdict_test.cpp verdict_test.cpp
                 LIBRARIES gpurig_execute)
