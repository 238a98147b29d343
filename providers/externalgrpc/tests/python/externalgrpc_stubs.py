"""Stubs generated from the crate's .proto, and protobuf by hand for Kubernetes objects."""

import importlib
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

PROTO = Path(__file__).resolve().parents[2] / "proto"

with tempfile.TemporaryDirectory() as out:
    protoc = [sys.executable, "-m", "grpc_tools.protoc", f"-I{PROTO}"]
    outputs = [f"--python_out={out}", f"--grpc_python_out={out}"]
    subprocess.run([*protoc, *outputs, "externalgrpc.proto"], check=True)
    sys.path.insert(0, out)
    pb: Any = importlib.import_module("externalgrpc_pb2")
    rpc: Any = importlib.import_module("externalgrpc_pb2_grpc")

grpc: Any = importlib.import_module("grpc")


def varint(value: int) -> bytes:
    if value < 0x80:
        return bytes([value])
    return bytes([value & 0x7F | 0x80]) + varint(value >> 7)


def field(number: int, *parts: bytes) -> bytes:
    """A length-delimited field."""
    body = b"".join(parts)
    return varint(number << 3 | 2) + varint(len(body)) + body


def resource(number: int, name: bytes, amount: bytes) -> bytes:
    """One entry of a map of quantities."""
    return field(number, field(1, name), field(2, field(1, amount)))
