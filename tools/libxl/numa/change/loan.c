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
 * node, so of several borrowers only the last to finish repays.  If a borrower
 * is killed, the next creation or move repays, or else the balancer.
 */

#include "numa/change/change.h"

#define TARGET_PATH "/local/domain/0/memory/target"
#define DEBT_PATH   "/libxl/0/numa/borrowed-memkb"
#define LOAN_LOCK   "loan"

/* A dom0 that is this near to its target has reached it. */
#define SLACK_KB      KB_A_MIB
#define LEAST_STEP_KB (32 * KB_A_MIB)
/* Repaying after a creation leaves this free, for Xen's own allocations. */
#define HEADROOM_KB   (4 * KB_A_MIB)

/* A dom0 that gives up less than SLACK_KB in so many seconds has stalled. */
#define STALL_S 5

typedef struct {
    uint64_t target_kb, current_kb, max_kb;
    uint64_t floor_kb;          /* Borrowing must not go below this. */
    uint64_t host_free_kb;
} dom0_memory;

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

/* Only Linux says.  From any other dom0, nothing is borrowed. */
static uint64_t available_kb(void)
{
    FILE *meminfo = fopen("/proc/meminfo", "re");
    uint64_t memkb = 0;
    char line[128];

    if (!meminfo)
        return 0;

    while (fgets(line, sizeof(line), meminfo) &&
           sscanf(line, "MemAvailable: %"SCNu64, &memkb) != 1)
        continue;

    fclose(meminfo);
    return memkb;
}

static int read_dom0(libxl__gc *gc, dom0_memory *dom0)
{
    xc_domaininfo_t info;
    xc_physinfo_t host;
    uint64_t used_kb;

    if (xc_domain_getinfo_single(CTX->xch, 0, &info) < 0 ||
        xc_physinfo(CTX->xch, &host)) {
        LOGE(ERROR, "Cannot read the size of domain 0");
        return ERROR_FAIL;
    }

    dom0->current_kb = info.tot_pages * KB_A_PAGE;
    dom0->max_kb = info.max_pages * KB_A_PAGE - LIBXL_MAXMEM_CONSTANT;
    dom0->host_free_kb = KB_A_PAGE * numa_less(host.free_pages,
                                               host.outstanding_pages);

    /*
     * A dom0 that booted with all of the host's memory spends 1/64 of that on
     * tracking its pages: allow twice as much.  It also needs a margin above
     * what it could not free without swapping.
     */
    used_kb = numa_less(dom0->current_kb, available_kb());
    dom0->floor_kb = max_t(uint64_t,
                           256 * KB_A_MIB + host.total_pages * KB_A_PAGE / 32,
                           128 * KB_A_MIB + used_kb + used_kb / 8);

    return libxl__get_memory_target(gc, 0, &dom0->target_kb, NULL);
}

static int read_spare(libxl__gc *gc, const dom0_memory *dom0,
                      uint64_t spare_kb[NUMA_MAX_NODES])
{
    int node, rc;

    rc = libxl__numa_memkb(gc, 0, XEN_NUMA_SCOPE_PAGES, 0, spare_kb);
    for (node = 0; node < NUMA_MAX_NODES; node++)
        spare_kb[node] = min(spare_kb[node],
                             numa_less(dom0->current_kb, dom0->floor_kb));

    return rc;
}

int libxl__numa_refresh_room(libxl__gc *gc, libxl__numa_host *host,
                             uint32_t domid)
{
    dom0_memory dom0;
    int rc;

    rc = libxl__numa_refresh_host(gc, host, domid);
    if (rc || !CTX->autoballoon) return rc;

    rc = read_dom0(gc, &dom0);
    if (rc) return rc;

    return read_spare(gc, &dom0, host->spare_kb);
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

/* update_loan applies the fields in this order, and skips those that are 0. */
typedef struct {
    uint64_t stop_at_kb;        /* Borrow what the target is above this. */
    uint64_t borrow_kb;
    uint64_t owe_kb;            /* The target has been lowered already. */
    /*
     * Repay, but do not raise the target above this.  New domains have taken
     * the rest of the debt, so it is written off, but for withheld_kb.
     */
    uint64_t repay_up_to_kb, withheld_kb;
} loan_change;

static int update_loan(libxl__gc *gc, loan_change change, uint64_t *debt_kb_r)
{
    xs_transaction_t t = XBT_NULL;
    uint64_t target_kb, debt_kb, kb;
    int rc;

    for (;;) {
        rc = libxl__xs_transaction_start(gc, &t);
        if (rc) goto out;

        rc = read_memkb(gc, t, TARGET_PATH, &target_kb);
        if (rc) goto out;

        rc = read_memkb(gc, t, DEBT_PATH, &debt_kb);
        if (rc) goto out;

        kb = change.borrow_kb;
        if (change.stop_at_kb && target_kb > change.stop_at_kb + SLACK_KB)
            kb += target_kb - change.stop_at_kb;

        if (target_kb < kb + LIBXL_MIN_DOM0_MEM) {
            LOG(ERROR, "Domain 0's memory target is too low to borrow from");
            rc = ERROR_NOMEM;
            goto out;
        }

        target_kb -= kb;
        debt_kb += kb + change.owe_kb;
        if (change.repay_up_to_kb) {
            kb = min(debt_kb, numa_less(change.repay_up_to_kb, target_kb));
            target_kb += kb;
            debt_kb = min(debt_kb - kb, change.withheld_kb);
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

int libxl__dom0_stop_repayment(libxl__gc *gc, uint64_t *debt_kb_r)
{
    xc_domaininfo_t info;

    /* The key exists only if libxl has borrowed since the size was last set. */
    *debt_kb_r = 0;
    if (!libxl__xs_read(gc, XBT_NULL, DEBT_PATH))
        return 0;

    if (xc_domain_getinfo_single(CTX->xch, 0, &info) < 0)
        return libxl__numa_failed(gc, 0, "Getting domain info");

    return update_loan(gc, (loan_change){ info.tot_pages * KB_A_PAGE },
                       debt_kb_r);
}

int libxl__numa_open_loan(libxl__gc *gc, numa_loan *loan)
{
    uint64_t debt_kb;
    int rc;

    if (!CTX->autoballoon && !libxl__xs_read(gc, XBT_NULL, DEBT_PATH))
        return 0;

    loan->began_s = loan->began_s ?: numa_now_s();
    if (!libxl__numa_trylock(gc, LOAN_LOCK, LOCK_SH, &loan->lock) &&
        numa_now_s() - loan->began_s <= STALL_S)
        return ERROR_NOT_READY;

    /* A dom0 that is growing after a repayment could take any free memory. */
    rc = libxl__dom0_stop_repayment(gc, &debt_kb);

    /*
     * Memory on loan looks free, so the application may have seen no need to
     * balloon dom0.  A debt shows that dom0 is autoballooned all the same.
     */
    loan->is_open = CTX->autoballoon || debt_kb;
    loan->progressed_s = numa_now_s();
    return rc;
}

/* Why dom0 will give up no more memory, or "" if it still may. */
static const char *dom0_limit(libxl__gc *gc, numa_loan *loan,
                              const dom0_memory *dom0)
{
    const uint64_t now_s = numa_now_s();

    /* dom0 has stalled only if it has been asked to shrink, and does not. */
    if (!loan->dom0_kb || dom0->current_kb + SLACK_KB <= loan->dom0_kb ||
        dom0->current_kb <= dom0->target_kb + SLACK_KB) {
        loan->progressed_s = now_s;
        loan->dom0_kb = dom0->current_kb;
    }

    if (dom0->current_kb <= dom0->floor_kb + 2 * SLACK_KB)
        return GCSPRINTF("; domain 0 must keep %"PRIu64" MiB",
                         dom0->floor_kb / KB_A_MIB);
    if (now_s - loan->progressed_s > STALL_S)
        return "; domain 0 does not give memory up when asked";

    return "";
}

int libxl__numa_borrow(libxl__gc *gc, const libxl__numa_host *host,
                       const numa_host *view, const numa_request *request,
                       numa_loan *loan)
{
    const uint64_t nodes = request->nodes ?: NUMA_ALL_NODES;
    const uint64_t free_kb = numa_free_kb(view, nodes);
    libxl__numa_host lender = *host;
    const numa_host *possible;
    dom0_memory dom0;
    uint64_t step_kb;
    int rc;

    rc = read_dom0(gc, &dom0);
    if (rc) return rc;

    rc = read_spare(gc, &dom0, lender.spare_kb);
    if (rc) return rc;

    loan->limit = dom0_limit(gc, loan, &dom0);
    if (*loan->limit)
        return 0;

    possible = libxl__numa_with_spare(gc, &lender, view);
    step_kb = numa_shortfall(view, possible, request);
    if (!step_kb && free_kb < request->memkb)
        loan->limit = GCSPRINTF(
            "; domain 0 must keep %"PRIu64" MiB, and can free only %"PRIu64
            " MiB on those nodes", dom0.floor_kb / KB_A_MIB,
            (numa_free_kb(possible, nodes) - free_kb) / KB_A_MIB);
    if (!step_kb)
        return 0;

    if (dom0.current_kb > dom0.target_kb + SLACK_KB ||
        dom0.target_kb <= dom0.floor_kb)
        return ERROR_NOT_READY;

    /* Steps grow, since dom0 may give up a long run of another node's pages. */
    step_kb = max(step_kb, loan->borrowed_kb / 2);
    step_kb = max_t(uint64_t, step_kb, LEAST_STEP_KB);
    step_kb = min(step_kb, dom0.target_kb - dom0.floor_kb);
    loan->borrowed_kb += step_kb;

    LOG(DEBUG, "Borrowing %"PRIu64" KiB from domain 0", step_kb);
    rc = update_loan(gc, (loan_change){ .borrow_kb = step_kb }, NULL);
    return rc ?: ERROR_NOT_READY;
}

/* What dom0 may have of the free memory, and what it may perhaps have later. */
static int read_room(libxl__gc *gc, const dom0_memory *dom0,
                     uint64_t *room_kb_r, uint64_t *withheld_kb_r)
{
    uint64_t claimed_kb[NUMA_MAX_NODES], free_kb[NUMA_MAX_NODES], open_kb = 0;
    const uint64_t closed = libxl__numa_closed_nodes(gc);
    numa_homes homes;
    uint64_t own;
    int node, rc;

    rc = libxl__numa_read_homes(gc, 0, &homes, &own);
    if (rc) return rc;

    rc = libxl__numa_memkb(gc, 0, XEN_NUMA_SCOPE_CLAIMED_PAGES, 0, claimed_kb);
    if (rc) return rc;

    rc = libxl__numa_memkb(gc, 0, XEN_NUMA_SCOPE_FREE_PAGES, 0, free_kb);
    if (rc) return rc;

    for (*withheld_kb_r = node = 0; node < NUMA_MAX_NODES; node++) {
        *withheld_kb_r += claimed_kb[node];
        open_kb += own & ~closed & NUMA_NODE(node) ? free_kb[node] : 0;
    }

    *room_kb_r = numa_less(dom0->host_free_kb, *withheld_kb_r);

    /* Beyond dom0's own open nodes, Xen could spill to a closed one. */
    numa_for_each_node(node, closed) {
        if (free_kb[node]) {
            *room_kb_r = min(*room_kb_r, open_kb);
            *withheld_kb_r = numa_less(dom0->host_free_kb, *room_kb_r);
        }
    }

    return 0;
}

static int repay(libxl__gc *gc, uint64_t owe_kb, uint64_t headroom_kb)
{
    loan_change change = { .owe_kb = owe_kb };
    uint64_t debt_kb, room_kb;
    libxl__carefd *lock = NULL;
    dom0_memory dom0;
    int rc;

    /* Without claims, dom0 could take the memory that a build counts on. */
    if (libxl__numa_is_one_node(gc))
        return 0;

    rc = read_memkb(gc, XBT_NULL, DEBT_PATH, &debt_kb);
    if (rc || !(debt_kb + owe_kb)) goto out;

    if (libxl__numa_trylock(gc, LOAN_LOCK, LOCK_EX, &lock)) {
        rc = libxl__numa_steer_dom0(gc, true);
        if (rc) goto out;

        rc = read_dom0(gc, &dom0);
        if (rc) goto out;

        rc = read_room(gc, &dom0, &room_kb, &change.withheld_kb);
        if (rc) goto out;

        /* max_kb records the size that an administrator last gave dom0. */
        change.repay_up_to_kb = min(dom0.max_kb,
                                    dom0.current_kb - headroom_kb + room_kb);
    }

    rc = update_loan(gc, change, NULL);

 out:
    libxl__numa_unlock(&lock);
    if (rc)
        LOG(ERROR, "Could not give domain 0 its memory back");
    return rc;
}

void libxl__numa_repay(libxl__gc *gc)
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
    repay(gc, rc ? autoballooned_kb : 0, rc ? 0 : HEADROOM_KB);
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
