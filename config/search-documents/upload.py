"""Makes the example's two buckets, and uploads the samples in inbox/."""

from pathlib import Path

import boto3

s3, inbox = boto3.client("s3"), Path(__file__).with_name("inbox")
region, existing = s3.meta.region_name, {b["Name"] for b in s3.list_buckets()["Buckets"]}
place = {"CreateBucketConfiguration": {"LocationConstraint": region}}
for bucket in sorted({"tpf-search-documents", "tpf-search-results"} - existing):
    s3.create_bucket(Bucket=bucket, **({} if region in ("us-east-1", "aws-global") else place))
for file in sorted(inbox.rglob("*.*")):
    key = f"raw/{file.relative_to(inbox).as_posix()}"
    s3.put_object(Bucket="tpf-search-documents", Key=key, Body=file.read_bytes())
    print(f"Uploaded {key}")
