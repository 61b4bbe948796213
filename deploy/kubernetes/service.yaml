# Reaches any gateway that is ready. KubeRay's own service does not exist until every engine has had a node.
apiVersion: v1
kind: Service
metadata:
  name: innerpond-gateways
spec:
  selector: {innerpond/part-of: innerpond, ray.io/group: gateway}
  ports: [{name: serve, port: 8000}]
