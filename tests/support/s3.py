"""A fresh prefix on the S3 server that LEASTWISE_TEST_S3_ENDPOINT names."""

import os
import secrets

import pytest


def new_store():
    """Return a storage URL, and the environment that reaches it."""
    endpoint = os.environ.get("LEASTWISE_TEST_S3_ENDPOINT")
    if not endpoint:
        pytest.skip("LEASTWISE_TEST_S3_ENDPOINT is not set")
    return f"s3://leastwise/{secrets.token_hex(6)}", {
        "AWS_ENDPOINT": endpoint,
        "AWS_REGION": "us-east-1",
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test-secret",
    }
