# An outline for KubeRay, which has not been run. The image needs simgen with its [s3] extra, and ray[default].
apiVersion: ray.io/v1
kind: RayJob
metadata: {name: corpus}
spec:
  entrypoint: simgen generate s3://my-bucket/corpus --clips 1000000 --address auto
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    headGroupSpec:
      rayStartParams: {num-cpus: "0"}
      template:
        spec:
          containers:
            - {name: head, image: my-simgen, envFrom: [{secretRef: {name: bucket-keys}}]}
    workerGroupSpecs:
      - groupName: render
        replicas: 16
        maxReplicas: 16
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: worker
                image: my-simgen
                envFrom: [{secretRef: {name: bucket-keys}}]
                resources: {limits: {cpu: 16, memory: 24Gi}}
