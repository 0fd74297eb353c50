# With no output, what the last step gives is stored as the execution's result.
appName: order-notifications

steps:
  - name: Write Notice
    service: steps.write_notice
