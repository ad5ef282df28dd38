"""Editing the manifests that pylance writes, which have no checksum."""

import struct


def newest_manifest(folder):
    return min((folder / "_versions").glob("*.manifest"))


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, value):
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    return varint(number << 3 | 2) + varint(len(value)) + value


def extend_manifest(folder, fields):
    """Adds protobuf fields to a manifest of pylance's; a later scalar replaces an earlier one."""
    path = newest_manifest(folder)
    whole = path.read_bytes()
    (position,) = struct.unpack("<Q", whole[-16:-8])
    body = whole[position + 4 : -16] + fields
    path.write_bytes(whole[:position] + struct.pack("<I", len(body)) + body + whole[-16:])
