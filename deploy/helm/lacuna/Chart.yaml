apiVersion: v2
name: lacuna
description: A ledger that can forget, as one daemon or a cluster
version: 0.2.0
kubeVersion: ">=1.27.0-0"
