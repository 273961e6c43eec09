# The installed tree, its find_package files, and the .deb and the tarball.
#
# The folders are fixed, because the launcher finds the virtual-device library in ../lib.

include(CMakePackageConfigHelpers)

set(package_folder lib/cmake/gpurig)

foreach(name core cuda gtest main)
  set_target_properties(gpurig_${name} PROPERTIES EXPORT_NAME ${name})
endforeach()
install(TARGETS gpurig gpurig_core gpurig_cuda gpurig_gtest gpurig_main EXPORT gpurigTargets
        RUNTIME DESTINATION bin ARCHIVE DESTINATION lib)
install(EXPORT gpurigTargets NAMESPACE gpurig:: DESTINATION ${package_folder})
install(DIRECTORY "${gpurig_SOURCE_DIR}/harness/include/" DESTINATION include)
install(FILES "${gpurig_SOURCE_DIR}/README.md" DESTINATION share/doc/gpurig OPTIONAL)
install(DIRECTORY "${gpurig_SOURCE_DIR}/docs" DESTINATION share/doc/gpurig OPTIONAL)

if(TARGET gpurig_virtual)
  install(TARGETS gpurig_virtual LIBRARY DESTINATION lib)
  # In lib/ itself, ldconfig would take this stand-in for the machine's driver.
  install(TARGETS gpurig_virtual_driver LIBRARY DESTINATION lib/gpurig)
  install(FILES "${gpurig_BINARY_DIR}/lib/gpurig/runtime_names.o"
                "${gpurig_BINARY_DIR}/lib/gpurig/libcuda.so" DESTINATION lib/gpurig)
endif()

# A set of its own, so that a project without NCCL can use the rest.
if(GPURIG_HAVE_NCCL)
  set_target_properties(gpurig_nccl PROPERTIES EXPORT_NAME nccl)
  install(TARGETS gpurig_nccl EXPORT gpurigNcclTargets ARCHIVE DESTINATION lib)
  install(EXPORT gpurigNcclTargets NAMESPACE gpurig:: DESTINATION ${package_folder})
endif()

string(REGEX MATCH "^[0-9]+\\.[0-9]+" GPURIG_GTEST_RELEASE "${GTest_VERSION}")
configure_package_config_file("${CMAKE_CURRENT_LIST_DIR}/gpurigConfig.cmake.in"
  "${gpurig_BINARY_DIR}/package/gpurigConfig.cmake" INSTALL_DESTINATION ${package_folder})
write_basic_package_version_file("${gpurig_BINARY_DIR}/package/gpurigConfigVersion.cmake"
                                 COMPATIBILITY SameMajorVersion)
install(FILES "${gpurig_BINARY_DIR}/package/gpurigConfig.cmake"
              "${gpurig_BINARY_DIR}/package/gpurigConfigVersion.cmake"
              "${CMAKE_CURRENT_LIST_DIR}/FindNCCL.cmake"
              "${CMAKE_CURRENT_LIST_DIR}/GpurigAddTest.cmake"
              "${CMAKE_CURRENT_LIST_DIR}/GpurigDiscoverTests.cmake"
        DESTINATION ${package_folder})

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR DEB TGZ)
  set(CPACK_PACKAGE_CONTACT "The gpurig developers")
  set(CPACK_PACKAGE_DIRECTORY "${gpurig_BINARY_DIR}")
  set(CPACK_PACKAGE_FILE_NAME "gpurig-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR}")
  set(CPACK_PACKAGE_DESCRIPTION "Runs a CUDA project's tests on real or virtual GPUs.")
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION devel)
  set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "cmake (>= 3.25), libgtest-dev")
  find_program(GPURIG_SHLIBDEPS dpkg-shlibdeps)
  mark_as_advanced(GPURIG_SHLIBDEPS)
  if(GPURIG_SHLIBDEPS)
    set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  else()
    set(CPACK_DEBIAN_PACKAGE_DEPENDS "libc6, libgcc-s1, libstdc++6")
  endif()
  set(CPACK_SOURCE_GENERATOR TGZ)
  set(CPACK_SOURCE_IGNORE_FILES "/\\\\.git/" "/\\\\.deps/" "/build(-[^/]*)?/" "/__pycache__/")
  include(CPack)
endif()
