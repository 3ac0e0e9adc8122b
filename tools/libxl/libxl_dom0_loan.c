/* SPDX-License-Identifier: LGPL-2.1-only */
/*
 * Borrowing memory from a dom0 that is ballooned automatically.
 *
 * Such a dom0 owns nearly all memory, and cannot be asked to give up pages of a
 * particular node.  To free enough on one node, libxl shrinks dom0 by more than
 * the host as a whole lacks.  Once the new domain has taken its memory, the
 * loan is repaid from what is still free, which is on the other nodes.
 *
 * There is one debt for the host.  It is kept in xenstore, and changes in the
 * same transaction as dom0's target.  A growing dom0 takes pages from every
 * node, so the debt is repaid only when no reservation is held.  Of several
 * borrowers, the last to finish repays.  If a borrower is killed, the next
 * process to finish creating or moving a domain repays.
 */

#include "libxl_osdeps.h" /* must come before any other headers */

#include "libxl_internal.h"
#include "libxl_dom0_loan.h"
#include "libxl_numa_host.h"
#include "libxl_numa_lock.h"

#define TARGET_PATH "/local/domain/0/memory/target"
#define DEBT_PATH   "/libxl/0/numa/borrowed-memkb"

#define MIB 1024

/* Repaying after a creation leaves this free, for Xen's own allocations. */
#define XEN_HEADROOM_KB (4 * MIB)

void libxl_set_autoballoon(libxl_ctx *ctx, bool autoballoon)
{
    libxl__ctx_lock(ctx);
    ctx->autoballoon = autoballoon;
    ctx->autoballoon_was_set = true;
    libxl__ctx_unlock(ctx);
}

void libxl__dom0_target_was_set(libxl__gc *gc, int64_t target_memkb,
                                bool relative)
{
    if (!relative) {
        /* Cancel the debt: repaying it would grow dom0 past the new target. */
        libxl__xs_rm_checked(gc, XBT_NULL, DEBT_PATH);
        CTX->autoballooned_kb = 0;
    } else if (target_memkb < 0) {
        CTX->autoballoon |= !CTX->autoballoon_was_set;
        CTX->autoballooned_kb -= target_memkb;
    }
}

/*
 * What dom0's kernel could not free without swapping.  Only Linux says.  On any
 * other dom0 this is all of its memory, so nothing is borrowed.
 */
static uint64_t memkb_in_use(libxl__gc *gc, uint64_t current_kb)
{
    uint64_t available_kb = 0;
    char line[128];
    FILE *meminfo = fopen("/proc/meminfo", "re");

    if (!meminfo)
        return current_kb;

    while (fgets(line, sizeof(line), meminfo) &&
           sscanf(line, "MemAvailable: %"SCNu64, &available_kb) != 1)
        continue;

    fclose(meminfo);
    return current_kb - min(current_kb, available_kb);
}

int libxl__dom0_read_memory(libxl__gc *gc, libxl__dom0_memory *dom0)
{
    libxl_physinfo host;
    libxl_dominfo info;
    uint64_t in_use_kb;
    int rc;

    libxl_physinfo_init(&host);
    libxl_dominfo_init(&info);

    rc = libxl__get_memory_target(gc, 0, &dom0->target_kb, NULL);
    if (rc) goto out;

    rc = libxl_get_physinfo(CTX, &host);
    if (rc) goto out;

    rc = libxl_domain_info(CTX, &info, 0);
    if (rc) goto out;

    /*
     * The floor is the larger of two figures.  A dom0 that booted with all of
     * the host's memory spends 1/64 of that memory on tracking its pages: allow
     * twice as much.  dom0 also needs a margin above what it uses now.
     */
    dom0->current_kb = info.current_memkb;
    in_use_kb = memkb_in_use(gc, dom0->current_kb);
    dom0->floor_kb = max_t(uint64_t,
                           256 * MIB + host.total_pages * KB_A_PAGE / 32,
                           128 * MIB + in_use_kb + in_use_kb / 8);

 out:
    libxl_dominfo_dispose(&info);
    libxl_physinfo_dispose(&host);
    return rc;
}

static int read_memkb(libxl__gc *gc, xs_transaction_t t, const char *path,
                      uint64_t *memkb_r)
{
    const char *text = NULL;
    int rc;

    rc = libxl__xs_read_checked(gc, t, path, &text);
    *memkb_r = text ? strtoull(text, NULL, 10) : 0;
    return rc;
}

/*
 * A change to dom0's target and to the debt.  update_loan() applies the fields
 * in this order, and skips those that are 0.
 */
typedef struct {
    /* Lower the target to this, and add the difference to the debt. */
    uint64_t stop_at_kb;
    uint64_t borrow_kb;
    /* Add this to the debt only: the target has already been lowered. */
    uint64_t owe_kb;
    /*
     * Repay the debt, but do not raise the target above this.  The rest of the
     * debt is written off, as new domains have taken that memory.
     */
    uint64_t repay_up_to_kb;
} loan_change;

static int update_loan(libxl__gc *gc, loan_change change, uint64_t *debt_kb_r)
{
    xs_transaction_t t = XBT_NULL;
    uint64_t target_kb, debt_kb, lower_kb;
    int rc;

    for (;;) {
        rc = libxl__xs_transaction_start(gc, &t);
        if (rc) goto out;

        rc = read_memkb(gc, t, TARGET_PATH, &target_kb);
        if (rc) goto out;

        rc = read_memkb(gc, t, DEBT_PATH, &debt_kb);
        if (rc) goto out;

        lower_kb = change.borrow_kb;
        if (change.stop_at_kb && target_kb > change.stop_at_kb + DOM0_SLACK_KB)
            lower_kb += target_kb - change.stop_at_kb;

        if (target_kb < lower_kb + LIBXL_MIN_DOM0_MEM) {
            LOG(ERROR, "Domain 0's memory target is too low to borrow from");
            rc = ERROR_NOMEM;
            goto out;
        }

        target_kb -= lower_kb;
        debt_kb += lower_kb + change.owe_kb;
        if (change.repay_up_to_kb) {
            if (target_kb < change.repay_up_to_kb)
                target_kb = min(target_kb + debt_kb, change.repay_up_to_kb);
            debt_kb = 0;
        }

        rc = libxl__xs_printf(gc, t, TARGET_PATH, "%"PRIu64, target_kb);
        if (rc) goto out;

        rc = libxl__xs_printf(gc, t, DEBT_PATH, "%"PRIu64, debt_kb);
        if (rc) goto out;

        rc = libxl__xs_transaction_commit(gc, &t);
        if (!rc) break;
        if (rc < 0) goto out;
    }

    if (debt_kb_r)
        *debt_kb_r = debt_kb;

 out:
    libxl__xs_transaction_abort(gc, &t);
    return rc;
}

int libxl__dom0_borrow(libxl__gc *gc, uint64_t memkb)
{
    LOG(DEBUG, "Borrowing %"PRIu64" KiB from domain 0", memkb);

    return update_loan(gc, (loan_change){ .borrow_kb = memkb }, NULL);
}

int libxl__dom0_stop_repayment(libxl__gc *gc, uint64_t *debt_kb_r)
{
    libxl_dominfo info;
    int rc;

    /*
     * DEBT_PATH exists only if libxl has borrowed from dom0 since dom0's target
     * was last set to an absolute value.
     */
    *debt_kb_r = 0;
    if (!libxl__xs_read(gc, XBT_NULL, DEBT_PATH))
        return 0;

    libxl_dominfo_init(&info);
    rc = libxl_domain_info(CTX, &info, 0);
    if (!rc)
        rc = update_loan(gc, (loan_change){ .stop_at_kb = info.current_memkb },
                         debt_kb_r);
    libxl_dominfo_dispose(&info);

    return rc;
}

/* The size that dom0 can reach, with the free memory that is not claimed. */
static int largest_dom0(libxl__gc *gc, uint64_t headroom_kb, uint64_t *memkb_r)
{
    libxl_physinfo host;
    libxl_dominfo info;
    uint64_t free_kb;
    int rc;

    libxl_physinfo_init(&host);
    libxl_dominfo_init(&info);

    rc = libxl_domain_info(CTX, &info, 0);
    if (rc) goto out;

    rc = libxl_get_physinfo(CTX, &host);
    if (rc) goto out;

    free_kb = KB_A_PAGE *
              (host.free_pages - min(host.free_pages, host.outstanding_pages));

    /*
     * Stay within max_memkb, which records the size that an administrator last
     * gave dom0.
     */
    *memkb_r = min(info.current_memkb + free_kb - headroom_kb,
                   info.max_memkb - LIBXL_MAXMEM_CONSTANT);

 out:
    libxl_dominfo_dispose(&info);
    libxl_physinfo_dispose(&host);
    return rc;
}

static int repay(libxl__gc *gc, uint64_t owe_kb, uint64_t headroom_kb)
{
    loan_change change = { .owe_kb = owe_kb };
    libxl__placement_lock lock = { 0 };
    int nr_reservations, rc;
    uint64_t debt_kb;

    /*
     * On a host with one node, domains are built without a reservation.  So a
     * repaid dom0 could take the memory that a build is counting on.
     */
    if (libxl__numa_is_one_node(gc))
        return 0;

    rc = read_memkb(gc, XBT_NULL, DEBT_PATH, &debt_kb);
    if (rc || !(debt_kb + owe_kb)) goto out;

    libxl__placement_lock_briefly(gc, &lock);

    libxl__numa_reservations(gc, INVALID_DOMID, &nr_reservations);
    if (!nr_reservations) {
        rc = largest_dom0(gc, headroom_kb, &change.repay_up_to_kb);
        if (rc) goto out;
    }

    rc = update_loan(gc, change, NULL);

 out:
    libxl__placement_unlock(&lock);
    if (rc)
        LOG(ERROR, "Could not give domain 0 its memory back");
    return rc;
}

void libxl__dom0_repay(libxl__gc *gc)
{
    repay(gc, 0, 0);
}

uint64_t libxl__dom0_take_autoballooned(libxl__gc *gc)
{
    uint64_t memkb = CTX->autoballooned_kb;

    CTX->autoballooned_kb = 0;
    return memkb;
}

void libxl__dom0_creation_ended(libxl__gc *gc, int rc,
                                uint64_t autoballooned_kb)
{
    if (rc)
        repay(gc, autoballooned_kb, 0);
    else
        repay(gc, 0, XEN_HEADROOM_KB);
}

int libxl_undo_autoballoon(libxl_ctx *ctx)
{
    GC_INIT(ctx);
    int rc;

    CTX_LOCK;
    rc = repay(gc, libxl__dom0_take_autoballooned(gc), 0);
    CTX_UNLOCK;

    GC_FREE;
    return rc;
}

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
