"""boto3 clients that reach one URL, with fixed keys and no retries."""

from typing import Any

import boto3
from botocore.config import Config


def client(service: str, url: str) -> Any:
    return boto3.client(
        service,
        endpoint_url=url,
        region_name="us-east-1",
        aws_access_key_id="nodelab",
        aws_secret_access_key="nodelab",
        config=Config(retries={"total_max_attempts": 1}),
    )


def tags(pairs: dict[str, str]) -> list[dict[str, str]]:
    return [{"Key": key, "Value": value} for key, value in pairs.items()]
