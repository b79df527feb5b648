# Not run by us. It needs the KubeRay operator, a ReadWriteMany claim named `shared`, and an image
# that has recstudy, bash and wget (for KubeRay's probes), and `{}` in ~/ray_bootstrap_config.yaml.
# Without that file, the head asks cloud metadata addresses where it is running.
# Ray's token is a secret:
#   kubectl create secret generic ray-token --from-file=token=$HOME/.ray/auth_token
#   kubectl apply -f kuberay.yaml
#   kubectl port-forward service/recstudy-head-svc 8265
#   python -m study.run submit --address http://127.0.0.1:8265 -- ablation --results /shared/results
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: recstudy
spec:
  rayVersion: "2.61.0"
  headGroupSpec:
    rayStartParams: { dashboard-host: 0.0.0.0, num-cpus: "0" }
    template:
      spec:
        containers:
          - &container
            name: ray
            image: recstudy:0.1.0
            resources:
              limits: { cpu: 2, memory: 8Gi }
            env:
              - { name: RAY_USAGE_STATS_ENABLED, value: "0" }
              - { name: RAY_USAGE_STATS_REPORT_URL, value: "" }
              - { name: STUDY_DATA, value: /shared/data }
              - name: RAY_AUTH_TOKEN
                valueFrom:
                  secretKeyRef: { name: ray-token, key: token }
            volumeMounts:
              - { name: shared, mountPath: /shared }
        volumes: &volumes
          - name: shared
            persistentVolumeClaim: { claimName: shared }
  workerGroupSpecs:
    - groupName: workers
      replicas: 2
      minReplicas: 2
      maxReplicas: 2
      rayStartParams: {}
      template:
        spec:
          containers:
            - <<: *container
              resources:
                # Leave the GPU out for workers that train on the CPU.
                limits: { cpu: 8, memory: 32Gi, nvidia.com/gpu: 1 }
          volumes: *volumes
