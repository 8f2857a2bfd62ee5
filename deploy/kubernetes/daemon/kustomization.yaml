apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - daemon.yaml
images:
  - name: processor
    newName: registry.example.com/processor
    newTag: 0.1.0
configMapGenerator:
  - name: processor-daemon-topology
    files:
      - topology.toml
  - name: processor-daemon-variables
    literals:
      - BUCKET=my-bucket
