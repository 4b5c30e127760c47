set(core_flags "-mcpu=cortex-m7 -mfpu=fpv5-d16")
set(DOA_BOARD mps2-an500 CACHE STRING "The QEMU machine to build images for; empty for none")
include("${CMAKE_CURRENT_LIST_DIR}/arm-none-eabi.cmake")
