/* QEMU's RISC-V board, virt. */
#ifndef BOARD_H
#define BOARD_H

#define COUNTER_HZ 10000000u
#define TIMER_HZ COUNTER_HZ

#endif
