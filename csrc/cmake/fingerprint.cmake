# Writes doa/fingerprint.h: cmake -DSOURCES=... -DOUTPUT=... -P fingerprint.cmake
set(hashes "")
foreach(source IN LISTS SOURCES)
  file(READ "${source}" text)
  string(REPLACE "\r" "" text "${text}") # a checkout on Windows is the same library
  string(SHA256 hash "${text}")
  list(APPEND hashes ${hash})
endforeach()
list(SORT hashes)
string(SHA256 hash "${hashes}")
string(SUBSTRING ${hash} 0 8 hash)
file(WRITE "${OUTPUT}" "\
/* A hash of the library's sources. The sizes in an exported header hold for these sources only. */
#define DOA_FINGERPRINT 0x${hash}u
")
