# pydoa._native: the library and pydoa/glue/ behind cffi, on Python's stable ABI.
find_package(Python REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})

file(GLOB headers CONFIGURE_DEPENDS csrc/include/doa/*.h pydoa/glue/*.h)
add_custom_command(OUTPUT _native.c
  COMMAND Python::Interpreter "${PROJECT_SOURCE_DIR}/cmake/generate_extension.py" _native.c ${headers}
  COMMAND "${CMAKE_COMMAND}" -E touch _native.c # cffi leaves an unchanged file as it is
  DEPENDS cmake/generate_extension.py ${headers} VERBATIM)

if(SKBUILD_SABI_VERSION)
  python_add_library(_native MODULE WITH_SOABI USE_SABI ${SKBUILD_SABI_VERSION} _native.c)
else()
  python_add_library(_native MODULE WITH_SOABI _native.c)
endif()
target_link_libraries(_native PRIVATE doa::doa)
set_target_properties(doa PROPERTIES C_VISIBILITY_PRESET hidden)

file(GLOB glue CONFIGURE_DEPENDS pydoa/glue/*.c)
if(glue)
  add_library(glue OBJECT ${glue})
  doa_compile_strictly(glue)
  set_target_properties(glue PROPERTIES POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden)
  target_include_directories(glue PRIVATE csrc)
  target_link_libraries(glue PRIVATE doa::doa)
  target_link_libraries(_native PRIVATE glue)
endif()

install(TARGETS _native LIBRARY DESTINATION pydoa COMPONENT python)

# The library as two files, which `pydoa export --library` hands out.
set(fingerprint "${doa_BINARY_DIR}/generated/doa/fingerprint.h")
get_target_property(kiss_fft doa SOURCES)
list(FILTER kiss_fft INCLUDE REGEX "doa_kiss_fft\\.c$")
add_custom_command(OUTPUT two_files/doa.c two_files/doa.h
  COMMAND Python::Interpreter "${PROJECT_SOURCE_DIR}/cmake/two_files.py" two_files "${fingerprint}"
    ${kiss_fft}
  DEPENDS cmake/two_files.py LICENSE "${fingerprint}" doa doa_device VERBATIM)
add_custom_target(two_files ALL DEPENDS two_files/doa.c two_files/doa.h)
install(DIRECTORY "${PROJECT_BINARY_DIR}/two_files" DESTINATION pydoa COMPONENT python)
