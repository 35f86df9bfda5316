# Two workers that keep their snapshots in S3. docs/deploy.md shows the overlay that makes this yours.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources: [worker.yaml]

labels:
  - pairs: { app.kubernetes.io/name: streamnb }
    includeSelectors: true

# The name gets a hash of the file, so changing a setting rolls the pods.
configMapGenerator:
  - name: streamnb
    files: [streamnb.toml]
