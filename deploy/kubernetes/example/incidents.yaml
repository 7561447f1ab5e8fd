# Incidents outlive the pod here. Pods on several nodes need ReadWriteMany.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: torchmem-incidents
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 2Gi  # The agent keeps within max_disk, 1GiB by default.
