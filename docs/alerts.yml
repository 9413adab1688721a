# Example Prometheus rules for a server that is scraped as the job "trimtab".
groups:
  - name: trimtab
    rules:
      - alert: TrimtabServerDown
        expr: up{job="trimtab"} == 0
        for: 5m
        annotations:
          summary: The status server does not answer, so no wave opens.
      - alert: TrimtabRepoUnusable
        expr: trimtab_repo_ok == 0
        for: 15m
        annotations:
          summary: The branch's tip is unreachable, refused or invalid.
      - alert: TrimtabRolloutHalted
        expr: trimtab_rollout_state{state="halted"} == 1
        annotations:
          summary: A wave has failed. See `trimtab rollout status`.
      - alert: TrimtabRolloutStuck
        expr: trimtab_rollout_state{state=~"rolling|rebuilding"} == 1
        for: 1d
        annotations:
          summary: A rollout has been under way for a day.
      - alert: TrimtabDevicesEscalated
        expr: trimtab_devices_by_sync{sync="escalated"} > 0
        for: 5m
        annotations:
          summary: "{{ $value }} devices have given up repairing something."
      - alert: TrimtabManyDevicesOffline
        expr: trimtab_devices_by_link{link="offline"} > ignoring(link) 0.05 * sum without(link) (trimtab_devices_by_link)
        for: 15m
        annotations:
          summary: "{{ $value }} devices are offline, which is over 5% of the fleet."
      - alert: TrimtabClonedCard
        expr: trimtab_duplicate_devices > 0
        for: 10m
        annotations:
          summary: Two machines report under one identity.
      - alert: TrimtabAlertsFail
        expr: increase(trimtab_alert_failures_total[30m]) > 3
        annotations:
          summary: The server cannot deliver its own alerts.
      - alert: TrimtabDatabaseFails
        expr: trimtab_database_ok == 0
        for: 2m
        annotations:
          summary: The server's database is damaged, or takes no reports. /healthz says which.
