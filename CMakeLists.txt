# The C library and the device application. Under pip, also the Python extension.
cmake_minimum_required(VERSION 3.20...3.31)
project(pydoa LANGUAGES C)

if(NOT CMAKE_BUILD_TYPE AND CMAKE_SOURCE_DIR STREQUAL PROJECT_SOURCE_DIR)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

add_subdirectory(csrc)
if(EXISTS "${PROJECT_SOURCE_DIR}/firmware_sim/CMakeLists.txt")
  add_subdirectory(firmware_sim)
endif()
if(SKBUILD)
  include(cmake/extension.cmake)
endif()
