#!/bin/bash
# Prepares a Google Cloud project once, pushes the image, and prints gcp.yaml filled in:
#   cluster/gcp-setup.sh PROJECT ZONE BUCKET YOUR_IPV4_ADDRESS > my-cluster.yaml
set -euo pipefail
[ $# = 4 ] || { echo "usage: $0 PROJECT ZONE BUCKET YOUR_IPV4_ADDRESS" >&2; exit 2; }
project=$1 zone=$2 bucket=$3 address=$4 region=${2%-*}
export CLOUDSDK_CORE_PROJECT=$project
cd "$(dirname "$0")/.."
exec 3>&1 >&2

gcloud services enable {compute,iam,cloudresourcemanager,artifactregistry}.googleapis.com
gcloud storage buckets create "gs://$bucket" --location "$region" --public-access-prevention

gcloud compute networks create lrmt --subnet-mode custom
gcloud compute networks subnets create lrmt --network lrmt --region "$region" --range 10.10.0.0/20
gcloud compute firewall-rules create lrmt-inside --network lrmt --allow all --source-ranges 10.10.0.0/20
gcloud compute firewall-rules create lrmt-ssh --network lrmt --allow tcp:22 --source-ranges "$address/32"

gcloud artifacts repositories create lrmt --repository-format docker --location "$region"
repository=$(gcloud artifacts repositories describe lrmt --location "$region" --format 'value(registryUri)')
registry=${repository%%/*}
gcloud auth configure-docker --quiet "$registry"

# `ray up` gives the head the first account, and adds the roles with which it starts workers.
accounts=(ray-autoscaler-sa-v1 lrmt-worker)
for account in "${accounts[@]}"; do
    gcloud iam service-accounts describe "$account@$project.iam.gserviceaccount.com" 2>/dev/null ||
        gcloud iam service-accounts create "$account"
done

docker build --platform linux/amd64 -f cluster/Dockerfile -t "$repository/lrmt:0.2.0" .
docker push "$repository/lrmt:0.2.0"

for account in "${accounts[@]}"; do
    member=serviceAccount:$account@$project.iam.gserviceaccount.com
    gcloud storage buckets add-iam-policy-binding "gs://$bucket" --member "$member" --role roles/storage.objectAdmin
    gcloud artifacts repositories add-iam-policy-binding lrmt --location "$region" \
        --member "$member" --role roles/artifactregistry.reader
done

sed "s/YOUR_PROJECT/$project/g; s/YOUR_REGION/$region/g; s/YOUR_ZONE/$zone/g; s/YOUR_REGISTRY/$registry/g" \
    cluster/gcp.yaml >&3
