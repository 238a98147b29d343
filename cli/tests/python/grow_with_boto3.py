"""Sets the capacity of the group `lab`, then prints its activities as JSON."""

import json
import sys

import boto3


def main(url: str, capacity: int) -> None:
    client = boto3.client(
        "autoscaling",
        endpoint_url=url,
        region_name="us-east-1",
        aws_access_key_id="nodelab",
        aws_secret_access_key="nodelab",
    )
    client.set_desired_capacity(AutoScalingGroupName="lab", DesiredCapacity=capacity)
    reply = client.describe_scaling_activities(AutoScalingGroupName="lab")
    print(json.dumps(reply["Activities"], default=str))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
