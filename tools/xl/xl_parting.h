/* SPDX-License-Identifier: LGPL-2.1-only */
#ifndef XL_PARTING_H
#define XL_PARTING_H

#include <stdint.h>

/*
 * Call note_nearness() before changing where vCPUs may run.  It records how
 * local one guest is to its memory or, with INVALID_DOMID, every guest.  After
 * the change, warn_if_parted() warns about each of those guests whose vCPUs are
 * now markedly less local.
 */
void note_nearness(uint32_t domid);
void warn_if_parted(void);

#endif /* XL_PARTING_H */

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
