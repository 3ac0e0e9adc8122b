/* SPDX-License-Identifier: GPL-2.0-only */
/* User space cannot mask interrupts, so a variable stands in for the flag. */
#ifndef SIM_ASM_SYSTEM_H
#define SIM_ASM_SYSTEM_H

#include_next <asm/system.h>

extern bool sim_irqs_on;

#undef local_irq_disable
#undef local_irq_enable
#undef local_save_flags
#undef local_irq_restore
#define local_irq_disable()    ((void)(sim_irqs_on = false))
#define local_irq_enable()     ((void)(sim_irqs_on = true))
#define local_save_flags(x)    ((x) = sim_irqs_on)
#define local_irq_restore(x)   ((void)(sim_irqs_on = (x)))
#define local_irq_is_enabled() sim_irqs_on

#endif
