# All that qa/TL1_hardware/test.sh runs. The bundle takes its programs from the list written here.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS cases.txt)
file(STRINGS cases.txt programs REGEX "^[a-z]")
list(TRANSFORM programs REPLACE " .*" "")
list(APPEND programs virtual_device_bugs short_gpu_tests split_launch_loop_gpu)

add_custom_target(hardware_subjects)
add_dependencies(hardware_subjects gpurig_product ${programs})
add_dependencies(slow_subjects hardware_subjects)
list(JOIN programs "\n" lines)
file(WRITE "${gpurig_BINARY_DIR}/hardware_subjects.txt" "${lines}\n")
