# The properties of the templates that every team and namespace has, by name.
default: &default
  description: Any repository or image
  parameters:
    - {name: cpu, type: number, default: 2, minimum: 0.25, maximum: 8, description: Cores}
    - {name: memory, type: integer, default: 4, minimum: 1, maximum: 32, description: GiB of memory}
    - {name: disk, type: integer, default: 10, minimum: 1, maximum: 200, description: GiB for the home directory and the clone; it can only grow}
    - {name: idle, type: string, default: 30m, enum: [15m, 30m, 2h, 8h], description: Time without use before it sleeps}
  allow:
    repositories: ["*"]
    images: ["*"]
    builds: true
    resources: {cpu: 8, memory: 32Gi, storage: 200Gi}
    sidecars: {count: 4, cpu: 1, memory: 2Gi}
    volumeSize: 10Gi
  workload: &workload
    ttl: ${{ idle }}
    # An editor that was left open does not count as use, but an unattended build does.
    quietBelow: 4Ki
    busyAbove: 200m
    services: [{name: ssh, protocol: SSH}]
    setup: {home: /workspaces/.home}
    storage: [{name: home, size: "${{ disk }}Gi", mountPath: /workspaces}]
    workloadContainer:
      image: docker.io/library/buildpack-deps:bookworm
      resources: &resources
        requests: {cpu: 100m, memory: 256Mi}
        limits: {cpu: "${{ cpu }}", memory: "${{ memory }}Gi"}

python: &language
  <<: *default
  description: Python with its tools, over SSH and in the browser
  ide: true
  allow:
    repositories: ["*"]
    resources: {cpu: 8, memory: 32Gi, storage: 200Gi}
  workload:
    <<: *workload
    workloadContainer: {image: "docker.io/library/python:3.13-bookworm", resources: *resources}

go:
  <<: *language
  description: Go with its tools, over SSH and in the browser
  workload:
    <<: *workload
    workloadContainer: {image: "docker.io/library/golang:1.26-bookworm", resources: *resources}

node:
  <<: *language
  description: Node.js with its tools, over SSH and in the browser
  workload:
    <<: *workload
    workloadContainer: {image: "docker.io/library/node:24-bookworm", resources: *resources}

expose:
  description: Ports of a machine of your own, for "warren expose"
  sharing: {extraPorts: 16}
  workload:
    services: [{name: ssh, protocol: SSH}]
