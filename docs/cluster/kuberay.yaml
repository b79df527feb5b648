# Not run by us. It needs the KubeRay operator, a ReadWriteMany claim named `shared`, and an image
# with recstudy installed and `{}` in ~/ray_bootstrap_config.yaml (without that file, the head asks
# cloud metadata addresses where it is running). Ray's token is a secret:
#   kubectl create secret generic ray-token --from-file=token=$HOME/.ray/auth_token
#   kubectl apply -f kuberay.yaml
#   kubectl port-forward service/recstudy-head-svc 8265
#   python -m study.run submit --address http://127.0.0.1:8265 -- ablation --results /shared/results
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: recstudy
spec:
  headGroupSpec:
    rayStartParams: { dashboard-host: 0.0.0.0, num-cpus: "0" }
    template: &pod
      spec:
        containers:
          - name: ray
            image: recstudy:0.1.0
            resources:
              limits: { cpu: 8, memory: 16Gi }
            env:
              - { name: RAY_USAGE_STATS_ENABLED, value: "0" }
              - { name: RAY_USAGE_STATS_REPORT_URL, value: "" }
              - { name: STUDY_DATA, value: /shared/data }
              - name: RAY_AUTH_TOKEN
                valueFrom:
                  secretKeyRef: { name: ray-token, key: token }
            volumeMounts:
              - { name: shared, mountPath: /shared }
        volumes:
          - name: shared
            persistentVolumeClaim: { claimName: shared }
  workerGroupSpecs:
    - groupName: workers
      replicas: 2
      minReplicas: 2
      maxReplicas: 2
      rayStartParams: {}
      template: *pod
