add_library(exercise STATIC exercise.c)
target_link_libraries(exercise PUBLIC engine)
target_compile_definitions(exercise PUBLIC FIXTURES="${PROJECT_SOURCE_DIR}/tests/fixtures")

# Without libFuzzer, a fuzz target is a test that replays its seeds.
function(add_fuzz_target name seeds)
  add_executable(${name} ${name}.c)
  target_link_libraries(${name} PRIVATE exercise)
  if(HOTSTEP_FUZZ)
    target_link_options(${name} PRIVATE -fsanitize=fuzzer)
  else()
    target_sources(${name} PRIVATE replay.c)
    target_compile_definitions(${name} PRIVATE SEEDS="${seeds}")
    add_test(NAME ${name} COMMAND ${name})
  endif()
endfunction()

add_fuzz_target(fuzz_input "{fuzz,traces,run-v1,run-v1-full,school-v1}")
add_fuzz_target(fuzz_text fuzz-text)
target_link_options(fuzz_text PRIVATE LINKER:--wrap=fopen)
if(HOTSTEP_FUZZ)
  return()
endif()

foreach(name base ticker system numbers reader steps recorder statistics diagnose allocations)
  add_executable(test_${name} test_${name}.c)
  target_link_libraries(test_${name} PRIVATE exercise)
  add_test(NAME ${name} COMMAND test_${name})
endforeach()
target_link_options(test_ticker PRIVATE LINKER:--wrap=clock_gettime)
target_link_options(test_allocations PRIVATE LINKER:--wrap=malloc,--wrap=calloc,--wrap=reallocarray)

# The tests build these for themselves; here they get the warnings and the linter.
add_library(fakes OBJECT ../fakes/nvml.c ../fakes/cuda.c)
