# Read by CTest, once for each gpurig_add_test, which has set the gpurig_ variables.

cmake_policy(VERSION 3.25)

function(gpurig_ctest_describe name)
  set_tests_properties("${name}" PROPERTIES WORKING_DIRECTORY "${gpurig_WORKING_DIRECTORY}"
                       ENVIRONMENT "${gpurig_ENVIRONMENT}" ${gpurig_PROPERTIES})
endfunction()

# The launcher prints one call of this for each test. A name may hold any character, so it never
# goes into a list.
function(gpurig_ctest_case test tier gpus disabled sees_all_gpus)
  # CTest would give two tests of one name each other's properties.
  set(name "${gpurig_TEST_PREFIX}${test}")
  while(TRUE)
    get_property(taken GLOBAL PROPERTY "gpurig test ${name}" SET)
    if(NOT taken)
      break()
    endif()
    set(name "${gpurig_TARGET}.${name}")
  endwhile()
  set_property(GLOBAL PROPERTY "gpurig test ${name}" TRUE)

  add_test("${name}" "${gpurig_LAUNCHER}" run ${gpurig_CONFIG} ${gpurig_OPTIONS} --test "${test}"
           "${gpurig_PROGRAM}" -- ${gpurig_ARGS})
  list(PREPEND gpurig_LABELS ${tier})
  set_tests_properties("${name}" PROPERTIES LABELS "${gpurig_LABELS}" SKIP_RETURN_CODE 4
                       DISABLED ${disabled})
  if(gpus GREATER 0)
    set_tests_properties("${name}" PROPERTIES RESOURCE_GROUPS "${gpus},gpus:1")
  endif()
  if(sees_all_gpus)
    list(APPEND gpurig_ENVIRONMENT GPURIG_CTEST_SEES_ALL_GPUS=1)
  endif()
  gpurig_ctest_describe("${name}")
endfunction()

function(gpurig_ctest_discover)
  if(DEFINED ENV{GPURIG_CTEST_QUERY})
    # `gpurig run BUILD_DIR` is asking how the program itself is to be started.
    string(MAKE_C_IDENTIFIER "${gpurig_TEST_PREFIX}${gpurig_TARGET}" name)
    add_test(${name} "${gpurig_PROGRAM}" ${gpurig_ARGS})
    gpurig_ctest_describe(${name})
    return()
  endif()

  execute_process(
    COMMAND "${gpurig_CMAKE}" -E env ${gpurig_ENVIRONMENT} -- "${gpurig_LAUNCHER}" list
            --format ctest ${gpurig_CONFIG} "${gpurig_PROGRAM}" -- ${gpurig_ARGS}
    WORKING_DIRECTORY "${gpurig_WORKING_DIRECTORY}"
    RESULT_VARIABLE result OUTPUT_VARIABLE cases ERROR_QUIET)
  if(result EQUAL 0)
    cmake_language(EVAL CODE "${cases}")
    return()
  endif()

  # The program is missing or cannot be listed. One test shows why, whichever tier is selected.
  set(name "${gpurig_TEST_PREFIX}${gpurig_TARGET}")
  add_test("${name}" "${gpurig_LAUNCHER}" run ${gpurig_CONFIG} ${gpurig_OPTIONS}
           "${gpurig_PROGRAM}" -- ${gpurig_ARGS})
  list(PREPEND gpurig_LABELS cpu single-gpu multi-device)
  set_tests_properties("${name}" PROPERTIES LABELS "${gpurig_LABELS}")
  gpurig_ctest_describe("${name}")
endfunction()

gpurig_ctest_discover()
