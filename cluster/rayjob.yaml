# The paper's sweep, on the cluster of raycluster.yaml. To resume it, delete the job and apply it again.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: many-shot
spec:
  clusterSelector:
    ray.io/cluster: lrmt
  entrypoint: >-
    lrmt sweep many-shot
    corpora.2.path=s3://YOUR_BUCKET/synthetic/{language}.parquet
    corpora.3.path=s3://YOUR_BUCKET/synthetic/{language}.parquet
    --out s3://YOUR_BUCKET/runs/many-shot
