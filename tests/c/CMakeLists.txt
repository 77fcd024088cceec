add_library(exercise STATIC exercise.c)
target_link_libraries(exercise PUBLIC engine)
target_compile_definitions(exercise PUBLIC FIXTURES="${PROJECT_SOURCE_DIR}/tests/fixtures")

if(HOTSTEP_FUZZ)
  add_executable(fuzz_input fuzz_input.c)
  target_link_libraries(fuzz_input PRIVATE exercise -fsanitize=fuzzer)
  return()
endif()

foreach(name base system numbers reader steps recorder statistics allocations regressions)
  add_executable(test_${name} test_${name}.c)
  target_link_libraries(test_${name} PRIVATE exercise)
  add_test(NAME ${name} COMMAND test_${name})
endforeach()
target_sources(test_regressions PRIVATE fuzz_input.c)
target_link_options(test_allocations PRIVATE LINKER:--wrap=malloc,--wrap=calloc,--wrap=reallocarray)

# The tests build these for themselves; here they get the warnings and the linter.
add_library(stand_ins OBJECT ../stand_ins/nvml.c ../stand_ins/cuda.c)
