/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What the load guest and the QEMU plugin agree on.
 *
 * A work unit is one execution of `movb WORK_MAGIC(%esi), %al`.  The page that
 * it reads is a random one of the guest's; the offset in that page is the
 * worker's slot, since an address is all that a plugin gets to see.
 */
#ifndef WORK_H
#define WORK_H

#define WORK_MAGIC   0x58454e55
#define WORK_MMIO   0xf0000000 /* Served by dom0/ioreq-server.c. */
#define WORK_OPCODE  { 0x8a, 0x86, 0x55, 0x4e, 0x45, 0x58 }

#define WORK_GUESTS  128
#define WORK_VCPUS   16
#define WORK_SLOTS   (WORK_GUESTS * WORK_VCPUS)

#endif
