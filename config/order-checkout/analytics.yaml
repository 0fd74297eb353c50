# Taps order-ready, and may miss orders under load.
appName: order-analytics

steps:
  - name: Sample Order
    service: steps.sample
