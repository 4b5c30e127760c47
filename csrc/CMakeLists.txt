# The static library doa::doa. This folder builds on its own and needs no Python.
cmake_minimum_required(VERSION 3.20...3.31)
project(doa VERSION 0.1.0 DESCRIPTION "Direction-of-arrival estimation for sonar" LANGUAGES C)

if(NOT CMAKE_BUILD_TYPE AND CMAKE_SOURCE_DIR STREQUAL PROJECT_SOURCE_DIR)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

# Gives a target the dialect, warnings and code generation that all of the project's C has.
function(doa_compile_strictly target)
  set_target_properties(${target} PROPERTIES C_STANDARD 99 C_STANDARD_REQUIRED ON C_EXTENSIONS OFF)
  if(CMAKE_C_COMPILER_ID MATCHES "GNU|Clang")
    target_compile_options(${target} PRIVATE
      -Wall -Wextra -Wpedantic -Wconversion -Wdouble-promotion -Wshadow -Wvla
      -Wstrict-prototypes -Wmissing-prototypes
      -ffp-contract=fast # strict C99 turns fused multiply-add off
      -fno-math-errno -ffunction-sections -fdata-sections)
  elseif(MSVC) # which has no mode for C99, and lacks restrict without one for C11
    set_target_properties(${target} PROPERTIES C_STANDARD 11)
  endif()
endfunction()

# One level deep, which leaves out the sources that CMake writes into a build folder in here.
file(GLOB sources CONFIGURE_DEPENDS *.c */*.c)
add_library(doa STATIC ${sources})
add_library(doa::doa ALIAS doa)
doa_compile_strictly(doa)

option(DOA_SMALL "Save flash: keep only the method auto and the best back end" OFF)
if(DOA_SMALL)
  target_compile_definitions(doa PRIVATE DOA_SMALL=1)
endif()

# A microcontroller is short of flash, and nearly all of its instructions go to a few files.
if(CMAKE_SYSTEM_NAME STREQUAL "Generic" AND CMAKE_C_COMPILER_ID MATCHES "GNU|Clang")
  set(cold ${sources})
  list(FILTER cold EXCLUDE REGEX "/(vector/[^/]*|int8|cholesky|peaks|scan|demodulator|clipping)\\.c$")
  if(DOA_SMALL)
    list(APPEND cold kernels/cholesky.c manifold/peaks.c manifold/scan.c vector/helium.c)
  endif()
  set_source_files_properties(${cold} PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-Os>)
endif()

include(GNUInstallDirs)
target_include_directories(doa
  PUBLIC "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>"
         "$<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>"
  PRIVATE "${PROJECT_SOURCE_DIR}")
if(NOT MSVC)
  target_link_libraries(doa PUBLIC m)
endif()
if(NOT CMAKE_SYSTEM_NAME STREQUAL "Generic")
  set_target_properties(doa PROPERTIES POSITION_INDEPENDENT_CODE ON)
endif()

include(cmake/kissfft.cmake)

# Only exported headers include this one, so that an edit does not rebuild everything.
file(GLOB hashed RELATIVE "${PROJECT_SOURCE_DIR}" CONFIGURE_DEPENDS
  *.[ch] */*.[ch] */*.inc include/doa/*.h)
set(fingerprint "${PROJECT_BINARY_DIR}/generated/doa/fingerprint.h")
add_custom_command(OUTPUT "${fingerprint}"
  COMMAND "${CMAKE_COMMAND}" "-DSOURCES=${hashed}" "-DOUTPUT=${fingerprint}"
    -P "${PROJECT_SOURCE_DIR}/cmake/fingerprint.cmake"
  DEPENDS ${hashed} WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}" VERBATIM)
target_sources(doa PRIVATE "${fingerprint}")
target_include_directories(doa INTERFACE "$<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/generated>")

include(CMakePackageConfigHelpers)
write_basic_package_version_file(doaConfigVersion.cmake COMPATIBILITY SameMinorVersion)
file(RELATIVE_PATH includes_from_libraries
  "${CMAKE_INSTALL_FULL_LIBDIR}" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
configure_file(cmake/doa.pc.in doa.pc @ONLY)

set(package "${CMAKE_INSTALL_LIBDIR}/cmake/doa")
install(TARGETS doa EXPORT doa)
install(DIRECTORY include/doa "${PROJECT_BINARY_DIR}/generated/doa" TYPE INCLUDE)
install(EXPORT doa NAMESPACE doa:: FILE doaConfig.cmake DESTINATION "${package}")
install(FILES "${PROJECT_BINARY_DIR}/doaConfigVersion.cmake" DESTINATION "${package}")
install(FILES "${PROJECT_BINARY_DIR}/doa.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")
