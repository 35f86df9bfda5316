# Adds `streamnb join` to an overlay, beside its workers: components: [../join]. Its streamnb.toml needs [join].
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

resources: [join.yaml]
