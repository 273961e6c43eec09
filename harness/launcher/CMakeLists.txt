# The archive, where there is one, so that the launcher can be copied to a bare machine.
find_path(GPURIG_PUGIXML_INCLUDE_DIR pugixml.hpp REQUIRED)
find_library(GPURIG_PUGIXML_LIBRARY NAMES libpugixml.a pugixml REQUIRED)
add_library(gpurig_pugixml UNKNOWN IMPORTED)
set_target_properties(gpurig_pugixml PROPERTIES IMPORTED_LOCATION "${GPURIG_PUGIXML_LIBRARY}"
                      INTERFACE_INCLUDE_DIRECTORIES "${GPURIG_PUGIXML_INCLUDE_DIR}")

# In the order of their layers: each may use only those before it.
add_subdirectory(model)
add_subdirectory(process)
add_subdirectory(config)
add_subdirectory(discover)
add_subdirectory(schedule)
add_subdirectory(execute)
add_subdirectory(report)
add_subdirectory(merge)
add_subdirectory(slurm)
add_subdirectory(run)
add_subdirectory(cli)
