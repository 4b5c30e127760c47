/* The CRC-32 of Ethernet and zlib. */
#ifndef DOA_CRC32_H
#define DOA_CRC32_H

#include <stddef.h>
#include <stdint.h>

uint32_t doa_crc32(const void *data, size_t bytes);

#endif
