set(core_flags "-march=rv32imafc -mabi=ilp32f")
include("${CMAKE_CURRENT_LIST_DIR}/riscv32-elf.cmake")
