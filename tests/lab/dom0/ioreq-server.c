/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * DOMID: a device model for a paused load guest with mmio=1.  While the read of
 * a read-modify-write is pending, it takes a page from the guest, so that Xen
 * must tell it to invalidate its map cache.  Prints the requests that it gets.
 */
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include <xenctrl.h>
#include <xendevicemodel.h>
#include <xenevtchn.h>
#include <xenforeignmemory.h>
#include <xen/hvm/ioreq.h>

#include "../native/work.h"

int main(int argc, char **argv)
{
    domid_t domid = atoi(argv[1]);
    xc_interface *xch = xc_interface_open(NULL, NULL, 0);
    xendevicemodel_handle *dm = xendevicemodel_open(NULL, 0);
    xenevtchn_handle *events = xenevtchn_open(NULL, 0);
    xen_pfn_t gfn = 1000;
    volatile ioreq_t *request;
    void *page = NULL;
    ioservid_t id;
    int port;

    if ( xendevicemodel_create_ioreq_server(dm, domid, HVM_IOREQSRV_BUFIOREQ_OFF,
                                            &id) ||
         !xenforeignmemory_map_resource(
             xenforeignmemory_open(NULL, 0), domid,
             XENMEM_resource_ioreq_server, id,
             XENMEM_resource_ioreq_server_frame_ioreq(0), 1, &page,
             PROT_READ | PROT_WRITE, 0) ||
         xendevicemodel_map_io_range_to_ioreq_server(dm, domid, id, 1, WORK_MMIO,
                                                     WORK_MMIO + 3) ||
         xendevicemodel_set_ioreq_server_state(dm, domid, id, 1) )
        return 1;

    request = page;
    port = xenevtchn_bind_interdomain(events, domid, request->vp_eport);
    if ( port < 0 || xc_domain_unpause(xch, domid) )
        return 1;

    for ( int seen = 0; seen < 4; )
    {
        xenevtchn_unmask(events, xenevtchn_pending(events));
        if ( request->state != STATE_IOREQ_READY )
            continue;

        puts(request->type == IOREQ_TYPE_INVALIDATE ? "invalidate" :
             request->dir == IOREQ_READ ? "read" : "write");

        if ( !seen++ &&
             (xc_domain_pause(xch, domid) ||
              xc_domain_decrease_reservation_exact(xch, domid, 1, 0, &gfn) ||
              xc_domain_unpause(xch, domid)) )
            return 1;

        request->state = STATE_IORESP_READY;
        xenevtchn_notify(events, port);
    }

    return 0;
}
