set(core_flags "-mcpu=cortex-m55")
set(DOA_BOARD mps3-an547 CACHE STRING "The QEMU machine to build images for; empty for none")
include("${CMAKE_CURRENT_LIST_DIR}/arm-none-eabi.cmake")
