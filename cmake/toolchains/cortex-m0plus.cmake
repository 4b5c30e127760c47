# QEMU's only board with such a core has 16 KB of RAM, so the images are for an M3's board.
set(core_flags "-mcpu=cortex-m0plus -mfloat-abi=soft")
set(DOA_BOARD mps2-an385 CACHE STRING "The QEMU machine to build images for; empty for none")
include("${CMAKE_CURRENT_LIST_DIR}/arm-none-eabi.cmake")
