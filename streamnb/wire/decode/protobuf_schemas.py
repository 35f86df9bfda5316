"""Builds Protobuf descriptors from a registry's schemas, with the standard imports that a registry does not hold."""

import base64
import importlib
import re
from typing import Any

from google.protobuf import descriptor_pool, text_format
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.message import DecodeError

GOOGLE_FILE = re.compile(r"(google/(?:protobuf|type)/[a-z_]+)\.proto")
# Confluent's other built-in file only declares options, which a reader can do without.
CONFLUENT_TYPES = text_format.Parse(
    """
    name: "streamnb/confluent_types.proto" package: "confluent.type" syntax: "proto3"
    message_type {
      name: "Decimal"
      field { name: "value" number: 1 label: LABEL_OPTIONAL type: TYPE_BYTES }
      field { name: "precision" number: 2 label: LABEL_OPTIONAL type: TYPE_UINT32 }
      field { name: "scale" number: 3 label: LABEL_OPTIONAL type: TYPE_INT32 }
    }
    message_type {
      name: "Variant"
      field { name: "metadata" number: 1 label: LABEL_OPTIONAL type: TYPE_BYTES }
      field { name: "value" number: 2 label: LABEL_OPTIONAL type: TYPE_BYTES }
    }
    """,
    FileDescriptorProto(),
)


def file_descriptor(schema: str, references: dict[str, str]) -> Any:
    """Each schema is a serialized FileDescriptorProto in base64. References are by the name that imports them.

    Raises ValueError for an invalid schema.
    """
    pool, added = descriptor_pool.DescriptorPool(), set[str]()

    def add(file: FileDescriptorProto) -> Any:
        added.add(file.name)
        for name in file.dependency:
            if name not in added:
                add(_imported(name, references))
        return pool.AddSerializedFile(file.SerializeToString())

    try:
        return add(_parsed("streamnb/schema.proto", schema))
    except (DecodeError, TypeError, ModuleNotFoundError) as error:
        raise ValueError(str(error)) from None


def _imported(name: str, references: dict[str, str]) -> FileDescriptorProto:
    if name == CONFLUENT_TYPES.name:
        return CONFLUENT_TYPES
    if name.startswith("confluent/"):
        return FileDescriptorProto(name=name, dependency=[CONFLUENT_TYPES.name], public_dependency=[0])
    if name in references:
        return _parsed(name, references[name])
    if standard := GOOGLE_FILE.fullmatch(name):
        module = importlib.import_module(standard[1].replace("/", ".") + "_pb2")
        return FileDescriptorProto.FromString(module.DESCRIPTOR.serialized_pb)
    raise ValueError(f'it imports "{name}", which is not among its references')


def _parsed(name: str, schema: str) -> FileDescriptorProto:
    """A registry does not keep a file's name."""
    file = FileDescriptorProto.FromString(base64.b64decode(schema, validate=True))
    file.name = name
    return file
