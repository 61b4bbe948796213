# The model cache, shared by the GPU workers so that a new one need not download.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: innerpond-models
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 100Gi}
