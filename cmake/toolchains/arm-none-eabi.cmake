# Bare-metal Arm with GCC and newlib-nano. A core's file sets core_flags and includes this one.
set(CMAKE_SYSTEM_NAME Generic)
set(CMAKE_SYSTEM_PROCESSOR arm)
set(CMAKE_C_COMPILER arm-none-eabi-gcc)
set(CMAKE_CXX_COMPILER arm-none-eabi-g++)
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY) # an executable would need a linker script
if(NOT core_flags MATCHES "-mfloat-abi")
  string(APPEND core_flags " -mfloat-abi=hard")
endif()
set(CMAKE_C_FLAGS_INIT "${core_flags} -mthumb -g")
# -O3 would add a fifth to the code and save no instructions.
set(CMAKE_C_FLAGS_RELEASE "-O2 -DNDEBUG" CACHE STRING "Flags of a Release build")
set(CMAKE_CXX_FLAGS_INIT "${CMAKE_C_FLAGS_INIT}")
set(CMAKE_EXE_LINKER_FLAGS_INIT "--specs=nano.specs -Wl,--gc-sections")
