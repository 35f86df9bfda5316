apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: streamnb-snapshots
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: { storage: 20Gi }
