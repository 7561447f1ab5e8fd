apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: torchmem
spec:
  namespaceSelector:
    any: true
  selector:
    matchLabels:
      torchmem/scrape: "true"
  podMetricsEndpoints:
    - port: torchmem
      interval: 15s
      scrapeTimeout: 10s
  sampleLimit: 10000
