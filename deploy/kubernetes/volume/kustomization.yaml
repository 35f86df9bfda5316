# The base, with its snapshots on one volume that every replica mounts. A rollback reaches only those that share it.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources: [../base, claim.yaml]

patches:
  - patch: |-
      apiVersion: apps/v1
      kind: StatefulSet
      metadata:
        name: streamnb
      spec:
        template:
          spec:
            containers:
              - name: streamnb
                env:
                  - { name: STREAMNB_SNAPSHOTS__LOCATION, value: /var/lib/streamnb/snapshots }
                volumeMounts:
                  - { name: snapshots, mountPath: /var/lib/streamnb }
            volumes:
              - name: snapshots
                persistentVolumeClaim: { claimName: streamnb-snapshots }
