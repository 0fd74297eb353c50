# Needs a Secret named tpf with TPF_DATABASE_URL, and an image that holds your pipeline.
# See docs/deploying.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [api.yaml, worker.yaml]
images:
  - {name: tpf, newName: registry.example.com/my-pipeline, newTag: "1"}
