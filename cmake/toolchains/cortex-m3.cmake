set(core_flags "-mcpu=cortex-m3 -mfloat-abi=soft")
set(DOA_BOARD mps2-an385 CACHE STRING "The QEMU machine to build images for; empty for none")
include("${CMAKE_CURRENT_LIST_DIR}/arm-none-eabi.cmake")
