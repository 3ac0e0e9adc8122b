# Prints each pCPU's stack, each vCPU's state, and the runqueues of credit and credit2.
# gdb's thread N is pCPU N-1. A pCPU that is in a guest has no stack of Xen's to show.

define show_unit
  printf " d%dv%d", $arg0->domain->domain_id, $arg0->unit_id
end

# The head of a list, and the type whose runq_elem is on it.
define show_queue
  set $entry = $arg0.next
  set $left = 1000
  while $entry != &$arg0 && $left--
    set $queued = (struct $arg1 *)((char *)$entry - (long)&((struct $arg1 *)0)->runq_elem)
    show_unit $queued->unit
    set $entry = $entry->next
  end
  printf "\n"
end

define show_pcpus
  set $cpu = 0
  while $cpu < nr_cpu_ids
    if cpu_online_map.bits[0] >> $cpu & 1
      set $res = *(struct sched_resource **)((char *)&per_cpu__sched_res + __per_cpu_offset[$cpu])
      printf "pCPU %d: softirqs %#x, runs", $cpu, irq_stat[$cpu].__softirq_pending
      show_unit $res->curr
      printf ", %s runqueue:", $res->scheduler->opt_name
      if $res->sched_priv && $_streq($res->scheduler->opt_name, "credit")
        set $queue = &((struct csched_pcpu *)$res->sched_priv)->runq
        show_queue (*$queue) csched_unit
      else
        if $res->sched_priv && $_streq($res->scheduler->opt_name, "credit2")
          set $queue = &((struct csched2_pcpu *)$res->sched_priv)->rqd->runq
          show_queue (*$queue) csched2_unit
        else
          printf " not read\n"
        end
      end
    end
    set $cpu++
  end
end

define show_vcpus
  set $d = domain_list
  while $d
    set $v = $d->max_vcpus ? $d->vcpu[0] : 0
    while $v
      printf "d%dv%d: pCPU %d, is_running %d, ", $d->domain_id, $v->vcpu_id, $v->processor, $v->is_running
      printf "runstate %d since %ld ns, ", $v->runstate.state, $v->runstate.state_entry_time
      printf "pause_flags %#lx, pause_count %d, ", $v->pause_flags, $v->pause_count.counter
      printf "domain's pause_count %d\n", $d->pause_count.counter
      set $v = $v->next_in_list
    end
    set $d = $d->next_in_list
  end
end

# Xen's memory cannot be read through a pCPU that is in an HVM guest, so each is tried in turn.
define show_schedulers
  if !$shown
    show_pcpus
    show_vcpus
    printf "pCPUs that have yet to answer a TLB flush: %#lx, ", flush_cpumask.bits[0]
    printf "a function call: %#lx\n", call_data.selected.bits[0]
    set $shown = 1
  end
end

set $shown = 0
thread apply all -ascending -c backtrace 40
printf "\n"
thread apply all -ascending -q -c show_schedulers

# An interrupt that waits in a local APIC shows whether Xen or QEMU has lost an IPI.
set $apic = 0
while $apic < $_inferior_thread_count
  eval "monitor info lapic %d", $apic++
end

# If every pCPU is in a guest, wait for a timer to bring one out.
if !$shown
  tbreak svm_vmexit_handler
  continue
  show_schedulers
end
