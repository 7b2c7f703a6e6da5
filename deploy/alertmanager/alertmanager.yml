# Critical alerts page, and every alert goes to a webhook. Set the key's file and the two URLs under `receivers`.
route:
  receiver: webhook
  # One incident for each app. Alerts about the monitor itself name no app, and share one.
  group_by: [app]
  group_wait: 30s
  group_interval: 5m
  repeat_interval: 4h
  routes:
    - matchers: [alertname="RagWatchdog"]
      receiver: dead-mans-switch
      group_wait: 0s
      group_interval: 1m
      repeat_interval: 1m
    - matchers: [severity="critical"]
      receiver: pagerduty
      continue: true
    - receiver: webhook

inhibit_rules:
  # A broken mapping changes the mix of what is scored, which explains these warnings. It silences no
  # page: misread records never count against quality, and a retriever that is down looks the same.
  - source_matchers: [alertname="RagMappingBroken"]
    target_matchers:
      - alertname=~"Rag(JudgeScoreDropped|BottomDecileDropped|RefusalsRose|QueryDrift|GoldStale|JudgeDegraded)"
    equal: [app]
  - source_matchers: [alertname="RagIngestStalled"]
    target_matchers: [alertname="RagIngestLagging"]
    equal: [instance]

receivers:
  - name: pagerduty
    pagerduty_configs:
      # The file holds the integration key of an Events API v2 service. Without it, nothing is sent.
      - routing_key_file: /etc/alertmanager/pagerduty-key
        severity: critical
        description: '{{ range or .Alerts.Firing .Alerts }}{{ .Annotations.summary }} {{ end }}'
        client: rag-monitor
        client_url: '{{ (index (or .Alerts.Firing .Alerts) 0).Annotations.page_url }}'
  - name: webhook
    webhook_configs:
      - url: http://127.0.0.1:5001/alerts
  # A service that raises the alarm when it has not been called for 5 minutes.
  - name: dead-mans-switch
    webhook_configs:
      - url: http://127.0.0.1:5001/heartbeat
        send_resolved: false
