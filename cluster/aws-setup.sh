#!/bin/bash
# Prepares an AWS account once, pushes the image, and prints aws.yaml filled in:
#   cluster/aws-setup.sh REGION BUCKET YOUR_IPV4_ADDRESS > my-cluster.yaml
set -euo pipefail
[ $# = 3 ] || { echo "usage: $0 REGION BUCKET YOUR_IPV4_ADDRESS" >&2; exit 2; }
region=$1 bucket=$2 address=$3
export AWS_DEFAULT_REGION=$region AWS_DEFAULT_OUTPUT=text AWS_PAGER=
cd "$(dirname "$0")/.."
exec 3>&1 >&2

allow() { # ROLE POLICY_NAME ACTION RESOURCE...
    local resources
    resources=$(printf '"%s",' "${@:4}")
    aws iam put-role-policy --role-name "$1" --policy-name "$2" --policy-document \
        '{"Version": "2012-10-17", "Statement": {"Effect": "Allow", "Action": "'"$3"'", "Resource": ['"${resources%,}"']}}'
}

aws s3 mb "s3://$bucket"

group=$(aws ec2 create-security-group --group-name lrmt --description "lrmt cluster" --query GroupId)
aws ec2 authorize-security-group-ingress --group-id "$group" --protocol all --source-group "$group"
aws ec2 authorize-security-group-ingress --group-id "$group" --protocol tcp --port 22 --cidr "$address/32"

for role in lrmt-head lrmt-worker; do
    aws iam create-role --role-name $role --assume-role-policy-document \
        '{"Version": "2012-10-17", "Statement": {"Effect": "Allow", "Principal": {"Service": "ec2.amazonaws.com"}, "Action": "sts:AssumeRole"}}'
    aws iam create-instance-profile --instance-profile-name $role
    aws iam add-role-to-instance-profile --instance-profile-name $role --role-name $role
    aws iam attach-role-policy --role-name $role --policy-arn arn:aws:iam::aws:policy/AmazonEC2ContainerRegistryReadOnly
    allow $role bucket 's3:*' "arn:aws:s3:::$bucket" "arn:aws:s3:::$bucket/*"
done
aws iam attach-role-policy --role-name lrmt-head --policy-arn arn:aws:iam::aws:policy/AmazonEC2FullAccess
allow lrmt-head start-workers iam:PassRole "$(aws iam get-role --role-name lrmt-worker --query Role.Arn)"

repository=$(aws ecr create-repository --repository-name lrmt --query repository.repositoryUri)
registry=${repository%/*}
aws ecr get-login-password | docker login --username AWS --password-stdin "$registry"
docker build --platform linux/amd64 -f cluster/Dockerfile -t "$repository:0.2.0" .
docker push "$repository:0.2.0"

ami=$(aws ssm get-parameter --query Parameter.Value \
    --name /aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id)
sed "s/YOUR_REGION/$region/g; s/YOUR_REGISTRY/$registry/g; s/YOUR_AMI/$ami/g; s/YOUR_SECURITY_GROUP/$group/g" \
    cluster/aws.yaml >&3
