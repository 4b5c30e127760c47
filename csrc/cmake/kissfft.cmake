# Compiles KISS FFT into the library, for the zoom-fft method. Cross builds need its sources, so
# they are fetched rather than linked from the system.
set(KISSFFT_SOURCE_DIR "$ENV{KISSFFT_SOURCE_DIR}" CACHE PATH "A folder that holds kiss_fft.c")
set(DOA_KISSFFT "AUTO" CACHE STRING "ON fails without KISS FFT, AUTO goes on, OFF leaves it out")

set(kissfft_version 131.1.0)
set(kissfft_sha256 76c1aac87ddb7258f34b08a13f0eebf9e53afa299857568346aa5c82bcafaf1a)
set(kissfft_work "${PROJECT_BINARY_DIR}/kissfft")
set(KISSFFT_TARBALL "$ENV{KISSFFT_TARBALL}" CACHE FILEPATH "KISS FFT ${kissfft_version} as .tar.gz")

# Unpacks the first of the given files that has the right checksum.
function(kissfft_unpack)
  foreach(tarball IN LISTS ARGN)
    if(EXISTS "${tarball}")
      file(SHA256 "${tarball}" checksum)
      if(checksum STREQUAL kissfft_sha256)
        file(ARCHIVE_EXTRACT INPUT "${tarball}" DESTINATION "${kissfft_work}")
        return()
      endif()
    endif()
  endforeach()
endfunction()

function(kissfft_from_upstream)
  file(DOWNLOAD "https://github.com/mborgerding/kissfft/archive/refs/tags/${kissfft_version}.tar.gz"
    "${kissfft_work}/upstream.tar.gz" TIMEOUT 15 STATUS ignored)
  kissfft_unpack("${kissfft_work}/upstream.tar.gz")
endfunction()

# Debian's source package, from the system's own mirrors. It needs no root and changes nothing
# outside the build folder.
function(kissfft_from_debian)
  execute_process(COMMAND apt-get indextargets --no-release-info
    --format "deb-src $(REPO_URI) $(RELEASE) $(COMPONENT)" "Identifier: Packages"
    OUTPUT_VARIABLE mirrors ERROR_QUIET)
  if(NOT mirrors)
    return()
  endif()
  set(apt "${kissfft_work}/apt")
  file(MAKE_DIRECTORY "${apt}/parts" "${apt}/lists/partial" "${apt}/cache")
  file(WRITE "${apt}/sources.list" "${mirrors}")
  foreach(step "update" "source;--tar-only;--download-only;kissfft")
    execute_process(COMMAND apt-get -o "Dir::Etc::SourceList=${apt}/sources.list"
      -o "Dir::Etc::SourceParts=${apt}/parts" -o "Dir::State::Lists=${apt}/lists"
      -o "Dir::Cache=${apt}/cache" ${step}
      WORKING_DIRECTORY "${kissfft_work}" TIMEOUT 60 OUTPUT_QUIET ERROR_QUIET)
  endforeach()
  file(REMOVE_RECURSE "${apt}")
  file(GLOB tarballs "${kissfft_work}/kissfft_*.orig.tar.*")
  kissfft_unpack(${tarballs})
endfunction()

if(NOT DOA_KISSFFT)
  return()
endif()

set(kissfft "${KISSFFT_SOURCE_DIR}")
if(NOT kissfft)
  set(kissfft "${kissfft_work}/kissfft-${kissfft_version}")
  kissfft_unpack(${KISSFFT_TARBALL})
  foreach(route kissfft_from_upstream kissfft_from_debian)
    if(NOT EXISTS "${kissfft}/kiss_fft.c")
      cmake_language(CALL ${route})
    endif()
  endforeach()
endif()

if(NOT EXISTS "${kissfft}/kiss_fft.c")
  set(severity FATAL_ERROR)
  if(DOA_KISSFFT STREQUAL "AUTO" AND NOT KISSFFT_SOURCE_DIR)
    set(severity WARNING)
  endif()
  message(${severity} "KISS FFT was not found. Only the zoom-fft method needs it: set "
    "KISSFFT_SOURCE_DIR to a folder that holds kiss_fft.c of version ${kissfft_version}.")
  return()
endif()

# Firmware may have a KISS FFT of its own, perhaps in fixed point. Ours is included by its full
# path, forgets that one's settings and takes the library's prefix. It gets no heap and no threads.
get_filename_component(kissfft "${kissfft}" ABSOLUTE)
file(CONFIGURE OUTPUT "${kissfft_work}/own/doa_kiss_fft.h" @ONLY CONTENT [[
#undef FIXED_POINT
#undef USE_SIMD
#undef kiss_fft_scalar
#undef KISS_FFT_SHARED
#undef KISS_FFT_USE_ALLOCA
#undef KISS_FFT_MALLOC
#undef KISS_FFT_FREE
#define KISS_FFT_MALLOC(bytes) NULL
#define KISS_FFT_FREE(memory) (void)(memory)
#define kiss_fft doa_kiss_fft
#define kiss_fft_alloc doa_kiss_fft_alloc
#define kiss_fft_stride doa_kiss_fft_stride
#define kiss_fft_cleanup doa_kiss_fft_cleanup
#define kiss_fft_next_fast_size doa_kiss_fft_next_fast_size
#include "@kissfft@/kiss_fft.h"
#ifdef DOA_KISS_FFT_BODY
#undef _OPENMP
#undef NDEBUG
#define NDEBUG
#include "@kissfft@/kiss_fft.c"
#endif
]])
file(CONFIGURE OUTPUT "${kissfft_work}/doa_kiss_fft.c" CONTENT [[
#define DOA_KISS_FFT_BODY
#include <doa_kiss_fft.h>
]])
target_sources(doa PRIVATE "${kissfft_work}/doa_kiss_fft.c")
target_include_directories(doa SYSTEM PRIVATE "${kissfft_work}/own")
target_compile_definitions(doa PRIVATE DOA_HAVE_KISSFFT)

# Its licence asks for a notice with every binary: this lies beside images, and is installed.
set(kissfft_notice "${CMAKE_CURRENT_LIST_DIR}/kissfft-notice.txt")
configure_file("${kissfft_notice}" "${CMAKE_BINARY_DIR}/kissfft-notice.txt" COPYONLY)
install(FILES "${kissfft_notice}" DESTINATION "${CMAKE_INSTALL_DATAROOTDIR}/doc/doa")
