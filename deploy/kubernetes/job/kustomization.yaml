apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - job.yaml
images:
  - name: processor
    newName: registry.example.com/processor
    newTag: 0.1.0
configMapGenerator:
  - name: processor-job-topology
    files:
      - topology.toml
  - name: processor-job-variables
    literals:
      - BUCKET=my-bucket
