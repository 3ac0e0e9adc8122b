# Prometheus's alerts for the metrics of xen-numa-metrics.timer.  See xl(1).
groups:
  - name: xen-numa
    rules:
      # Any finding counts, so that a change of cause does not restart the wait.
      - alert: GuestFarFromMemory
        for: 30m
        expr: >
          max without (cause) (xen_numa_finding{domid!="", cause!~"old_config|small_pages|far_device"})
          and rate(xen_numa_domain_run_seconds_total[5m]) > 0.1
        annotations:
          summary: Run "xl numa-check {{ $labels.domid }}" for the cause and the remedy

      - alert: XenHostMisconfigured
        for: 30m
        expr: xen_numa_finding{domid="", cause!="ballooned_dom0"}
        annotations:
          summary: Run "xl numa-check" for the remedy

      - alert: XenDomainUnreadable
        for: 30m
        expr: xen_numa_unreadable_domains > 0
        annotations:
          summary: Run "xl numa-list" to see which domain has no metrics

      - alert: XenNumaMetricsStale
        for: 5m
        expr: time() - node_textfile_mtime_seconds{file=~"(.*/)?xen.prom"} > 300
        annotations:
          summary: See "systemctl status xen-numa-metrics"

      # A pass lasts for as long as its moves.  Allow more for a long interval.
      # When the balancer is meant to stay off, end the alert with
      # "xenstore-rm /libxl/0/numa/balancer/last-pass".
      - alert: XenNumaBalancerStopped
        for: 5m
        expr: >
          (time() - (xen_numa_balancer_last_pass_timestamp_seconds > 0) > 900
           unless on (instance) xen_numa_domain_info{obstacle="moving"})
          or on (instance)
          node_systemd_unit_state{name="xen-numa-balance.service", state=~"failed|activating"} == 1
        annotations:
          summary: See "systemctl status xen-numa-balance"
