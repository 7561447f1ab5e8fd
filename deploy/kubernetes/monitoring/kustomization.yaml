# Once for each cluster:  kubectl apply -k kubernetes/monitoring
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: monitoring
labels:
  # kube-prometheus-stack silently ignores objects that lack the name of its Helm release.
  - pairs:
      release: kube-prometheus-stack
resources:
  - podmonitor.yaml
  - prometheusrule.yaml
  - ../../grafana
