gpurig_subject(scripted_tests SOURCES scripted_tests.cpp LIBRARIES GTest::gtest)
gpurig_subject(visible_gpus SOURCES visible_gpus.cpp LIBRARIES GTest::gtest_main fake_driver)

if(NOT GPURIG_SANITIZE)
  gpurig_subject(data_race SOURCES data_race.cpp LIBRARIES GTest::gtest_main)
  target_compile_options(data_race PRIVATE -fsanitize=thread)
  target_link_options(data_race PRIVATE -fsanitize=thread)
endif()

if(GPURIG_HAVE_CUDA)
  gpurig_subject(copy_test SOURCES copy_test.cpp LIBRARIES gpurig::main)
  target_compile_options(copy_test PRIVATE -g1)

  # Only for qa/benchmarks/gpu.py.
  gpurig_subject(short_gpu_tests SOURCES short_gpu_tests.cu LIBRARIES GTest::gtest_main)
  target_compile_options(short_gpu_tests PRIVATE -Xcompiler=-O2)
  set_target_properties(short_gpu_tests PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
