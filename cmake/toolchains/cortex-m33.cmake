set(core_flags "-mcpu=cortex-m33 -mfpu=fpv5-sp-d16")
set(DOA_BOARD mps2-an505 CACHE STRING "The QEMU machine to build images for; empty for none")
include("${CMAKE_CURRENT_LIST_DIR}/arm-none-eabi.cmake")
