# A suspicious order is a result. An exception here would fail the whole file.
appName: order-fraud-check

steps:
  - name: Check Fraud
    service: steps.check_fraud
