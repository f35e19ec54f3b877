apiVersion: v2
name: warren
description: A self-hosted gateway for remote development
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
