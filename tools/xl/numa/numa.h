/* SPDX-License-Identifier: LGPL-2.1-only */
/* What xl's NUMA commands share.  They parse and print, and libxl decides. */
#ifndef XL_NUMA_H
#define XL_NUMA_H

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <yajl/yajl_gen.h>

#include <libxl.h>
#include <libxl_utils.h>
#include <libxlutil.h>

#include "xl.h"
#include "xl_parse.h"
#include "xl_utils.h"
#include "numa/nodelist.h"

/*----- nodes.c -----*/

/*
 * Parses the node list in words[] into nodemap, which is full for NODELIST_ALL
 * and untouched for NODELIST_AUTO.  If the list is not valid on this host,
 * prints "Invalid <what>: ..." and exits.
 */
enum nodelist_kind parse_nodes(const char *what, char *const *words,
                               int nr_words, libxl_bitmap *nodemap);
/* These return a node list as text, which the caller frees. */
char *format_nodes(const libxl_bitmap *nodemap);
char *format_node_affinity(uint32_t domid);
/* As a value of node_affinity=.  With automatic, nodemap is the auto nodes. */
char *format_choice(const libxl_bitmap *nodemap, bool automatic);

/*----- config.c: each of these exits if a value is not valid -----*/

void parse_node_keys(XLU_Config *config, const char *source,
                     libxl_domain_config *d_config);
bool parse_default_vnuma(XLU_Config *config);
/* Call this last: whether "auto" can work depends on other keys. */
void parse_auto_vnuma(XLU_Config *config, libxl_domain_config *d_config);
bool parse_node_balance(const char *text);

/*----- affinity.c -----*/

/*
 * After "xl config-update", the next reboot uses that command's file, and not
 * libxl's stored configuration.  These add a later setting to any such file.
 */
int amend_config(uint32_t domid, const char *key, const char *value);
int amend_node_affinity(uint32_t domid);

/*----- common.c -----*/

/* Unlike find_domain(), these also check that an id is in use. */
bool look_up_domain(const char *name_or_id, uint32_t *domid_r);
uint32_t require_domain(const char *name_or_id);
/* Prints before, and then such as "domain 3 (web)". */
void print_domain(FILE *out, const char *before, uint32_t domid);
/* The exit status of a command.  Output that could not be written fails it. */
int exit_status(bool failed);

/*----- json.c -----*/

/* json_end() prints the object on stdout, and frees the generator. */
yajl_gen json_begin(bool on_one_line);
void json_end(yajl_gen json);
/* Bytes that are not UTF-8 become U+FFFD.  The caller frees the result. */
char *valid_utf8(const char *text);
/* With a NULL key, this and json_open() add an item to an array. */
void json_text(yajl_gen json, const char *key, const char *text_or_null);
void json_open(yajl_gen json, const char *key);
void json_number(yajl_gen json, const char *key, uint64_t value);
void json_thousandths(yajl_gen json, const char *key, uint64_t value);
void json_flag(yajl_gen json, const char *key, bool value);
void json_numbers(yajl_gen json, const char *key, const uint64_t *values,
                  int nr);
/* Leaves out the bits from nr up. */
void json_bits(yajl_gen json, const char *key, const libxl_bitmap *map, int nr);

/*----- list.c -----*/

struct listed {
    uint32_t domid;
    char *name, *pool;
    libxl_domain_numa numa;
};

void print_prometheus(const libxl_host_numa *host, const struct listed *domains,
                      int nr, int unreadable, const libxl_numa_findings *list);

/*----- moving.c -----*/

#define MOST_RATE (1 << 20)

/* Completes "... because".  The obstacle says why, or if it is none rc does. */
const char *reason_text(libxl_numa_reason obstacle, int rc);
/* Prints what moved, and why the move stopped or what stayed. */
void print_move_report(FILE *out, uint32_t domid,
                       const libxl_numa_move_report *report, int rc);
/* Exits unless text is a whole number from 1 to most. */
uint32_t parse_count(const char *what, const char *text, uint32_t most);
/*
 * From now on, a signal ends any move in good order, and makes this return
 * true.  A second one ends the process.  Progress is kept out of logs.
 */
void prepare_to_move(void);
bool is_stopping(void);

/*----- finding.c -----*/

/* Prints before, the finding, and on a second line any remedy. */
void print_finding(FILE *out, const char *before, const libxl_numa_finding *f);
/* Adds the keys cause, text and remedy. */
void json_finding(yajl_gen json, const libxl_numa_finding *f);

/*----- warn.c -----*/

/*
 * Call note_findings() before changing where the vCPUs of a guest may run, or
 * with INVALID_DOMID those of any guest.  Afterwards, warn_if_parted() warns
 * about each guest whose vCPUs are now markedly further from its memory.
 */
void note_findings(uint32_t domid);
void warn_if_parted(void);

/*----- balance_config.c, balance_log.c -----*/

#define BALANCE_MOST_INTERVAL 3600

struct balance_settings {
    uint32_t interval, rate;
    libxl_numa_balance_limits limits;
    bool json, dry_run;
};

/* With a NULL path, reads the default file if there is one.  Prints errors. */
bool read_balance_config(const char *path, struct balance_settings *s);
/* Each of these writes one entry of the log, as text or as a line of JSON. */
void log_balance_start(const struct balance_settings *s, bool watch);
void log_balance_event(const struct balance_settings *s,
                       const libxl_numa_balance_event *e);
void log_balance_note(const struct balance_settings *s, const char *event,
                      const char *message);

#endif /* XL_NUMA_H */
