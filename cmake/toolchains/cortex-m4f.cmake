set(core_flags "-mcpu=cortex-m4 -mfpu=fpv4-sp-d16")
set(DOA_BOARD mps2-an386 CACHE STRING "The QEMU machine to build images for; empty for none")
include("${CMAKE_CURRENT_LIST_DIR}/arm-none-eabi.cmake")
