mqtt:
  broker: {url: "mqtt://127.0.0.1"}
  subscriptions:
    - {topic: "fields/{group}/{node}", format: protobuf}
