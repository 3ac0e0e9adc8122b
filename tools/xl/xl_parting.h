/* SPDX-License-Identifier: LGPL-2.1-only */
#ifndef XL_PARTING_H
#define XL_PARTING_H

#include <stdint.h>

/*
 * Call the first before a change to where vCPUs may run, for one domain or, with
 * INVALID_DOMID, for all.  The second then warns about each guest that the
 * change has parted from its memory.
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
