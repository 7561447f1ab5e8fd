# A training Job under the agent:  kubectl apply -k kubernetes/example
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - incidents.yaml
  - job.yaml
images:
  # Your own image, with torchmem installed and the script at /app/train.py.
  - name: training-image
    newName: example.invalid/training
    newTag: "1.0"
