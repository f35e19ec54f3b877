# A notebook on a GPU node. The cluster needs NVIDIA's device plugin.
#
# To free the GPU, and keep the addresses and the volume:
#   kubectl patch rdeagent notebook --type merge -p '{"spec": {"suspended": true}}'
apiVersion: frp.byai.io/v1beta1
kind: RDEAgent
metadata:
  name: notebook
spec:
  owner: alice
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
