# Observes the checkpoint of order-ready.
appName: order-marketing

steps:
  - name: Award Points
    service: steps.award_points
