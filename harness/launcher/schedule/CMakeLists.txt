gpurig_internal_library(gpurig_schedule
  SOURCES device_gate.cpp placement.cpp scheduler.cpp start_cost.cpp work_queue.cpp
  LIBRARIES gpurig_core)
target_compile_options(gpurig_schedule PRIVATE -O1)

gpurig_unit_test(schedule_test SOURCES placement_test.cpp scheduler_test.cpp start_cost_test.cpp
                 LIBRARIES gpurig_schedule rapidcheck)
