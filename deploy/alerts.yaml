# Prometheus rules, for dispatchers that are scraped as job="dispatcher" at their --metrics-listen.
groups:
  - name: perdure
    rules:
      - alert: NoDispatcherServes
        # With no server left there is no series to sum, so the 0 has to be supplied.
        expr: (sum(perdure_serving{job="dispatcher"}) or vector(0)) == 0
        for: 1m
      - alert: TrainerWaitsForData
        expr: rate(perdure_loader_waited_seconds_total[10m]) > 0.1
        for: 10m
