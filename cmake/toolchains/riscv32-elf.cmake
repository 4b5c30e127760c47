# Bare-metal RV32 with GCC and picolibc. A core's file sets core_flags and includes this one.
set(CMAKE_SYSTEM_NAME Generic)
set(CMAKE_SYSTEM_PROCESSOR riscv32)
set(CMAKE_C_COMPILER riscv64-unknown-elf-gcc)
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY) # an executable would need a linker script
set(CMAKE_C_FLAGS_INIT "${core_flags} --specs=picolibc.specs -g")
set(CMAKE_C_FLAGS_RELEASE "-O2 -DNDEBUG" CACHE STRING "Flags of a Release build")
set(DOA_BOARD riscv32-virt CACHE STRING "The QEMU machine to build images for; empty for none")
