# Whoever reaches Ray's own ports can run code on the cluster, so only its pods and its operator may.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: innerpond
spec:
  podSelector:
    matchLabels: {innerpond/part-of: innerpond}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {innerpond/part-of: innerpond}
    - from:
        - namespaceSelector:
            matchLabels: {innerpond/client: "true"}
      ports: [{port: 8000}]
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: monitoring}
      ports: [{port: 9464}]
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: kuberay}
          podSelector:
            matchLabels: {app.kubernetes.io/component: kuberay-operator}
      ports: [{port: 8265}, {port: 8000}]
  egress:
    - to:
        - podSelector:
            matchLabels: {innerpond/part-of: innerpond}
    - ports: [{port: 53, protocol: UDP}, {port: 53}, {port: 5432}]
    # Providers, the model hub, and the Kubernetes API for the autoscaler; never cloud metadata.
    - to:
        - ipBlock: {cidr: 0.0.0.0/0, except: [169.254.0.0/16]}
      ports: [{port: 443}, {port: 6443}]
    # A collector, a proxy, and your own vLLM or Ollama, on their usual ports. Add the ports that you use.
    - to:
        - ipBlock: {cidr: 0.0.0.0/0, except: [169.254.0.0/16]}
      ports: [{port: 4318}, {port: 3128}, {port: 8080}, {port: 8000}, {port: 11434}]
    # The same inside the cluster, where some network plugins never match a pod by its address.
    - to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: monitoring}
      ports: [{port: 4318}]
    - to:
        - namespaceSelector:
            matchLabels: {innerpond/upstream: "true"}
