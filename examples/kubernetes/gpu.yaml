# A notebook on a GPU node. The cluster needs NVIDIA's device plugin.
#
# It frees the GPU after an idle hour, and keeps its addresses and its volume. To free
# it now, whoever connects: warren stop notebook
apiVersion: frp.byai.io/v1beta1
kind: RDEAgent
metadata:
  name: notebook
spec:
  owner: alice
  ttl: 1h
  # A training run keeps it awake with nobody connected. Only the CPU is measured, so
  # start one that hardly uses it as: /opt/warren/warren-agent hold -- python train.py
  busyAbove: 500m
  services:
    # rewriteHost is for apps that accept no Host but localhost.
    - {name: jupyter, port: 8888, protocol: HTTP, rewriteHost: true}
    - {name: tensorboard, port: 6006, protocol: HTTP, access: authenticated}

  workloadContainer:
    image: example/notebook:1
    resources:
      requests: {cpu: 4, memory: 16Gi}
      limits: {memory: 32Gi, nvidia.com/gpu: 1}
    volumeMounts:
      - {name: shm, mountPath: /dev/shm}

  storage:
    - {name: work, size: 200Gi, mountPath: /work}
  podTemplate:
    spec:
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      volumes:
        # Data loaders need more shared memory than a container gets by default.
        - name: shm
          emptyDir: {medium: Memory, sizeLimit: 8Gi}
