set(sources gpu_request.cpp job_array.cpp job_results.cpp job_script.cpp slurm_run.cpp)
gpurig_internal_library(gpurig_slurm SOURCES ${sources}
                        LIBRARIES gpurig_discover gpurig_process gpurig_merge)
set_source_files_properties(${sources} PROPERTIES COMPILE_OPTIONS -O1)
