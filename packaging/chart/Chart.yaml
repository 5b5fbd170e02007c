apiVersion: v2
name: tscript
description: Runs tscript scripts on every node, and serves their globals to Prometheus
type: application
version: 0.1.0
appVersion: "0.1"
kubeVersion: ">=1.30.0-0"
