apiVersion: v2
name: swale
description: Complex event processing for sensor networks, declared as Kubernetes resources
type: application
version: 0.1.0
appVersion: 0.1.0
# The CRDs' rules use two-variable comprehensions.
kubeVersion: ">=1.33.0-0"
keywords: [iot, sensors, kafka, operator]
