"""pack.py WHEEL NAME=FILE...: packs the wheel demo 1.0. With no FILE given, checks WHEEL against its RECORD."""

import base64
import csv
import hashlib
import io
import sys
import zipfile

RECORD = "demo-1.0.dist-info/RECORD"


def row(name, content):
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=")
    return [name, "sha256=" + digest.decode(), str(len(content))]


def pack(path, pairs):
    members = {name: open(file, "rb").read() for name, file in (pair.split("=") for pair in pairs)}
    members["demo-1.0.dist-info/METADATA"] = b"Metadata-Version: 2.1\nName: demo\nVersion: 1.0\n"
    members["demo-1.0.dist-info/WHEEL"] = b"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: py3-none-any\n"
    record = io.StringIO()
    csv.writer(record).writerows([row(*member) for member in members.items()] + [[RECORD, "", ""]])
    members[RECORD] = record.getvalue()
    with zipfile.ZipFile(path, "w") as wheel:
        for name, content in members.items():
            info = zipfile.ZipInfo(name)
            info.external_attr = (0o100755 if name.endswith(".so") else 0o100644) << 16
            wheel.writestr(info, content, zipfile.ZIP_DEFLATED)


def check(path):
    with zipfile.ZipFile(path) as wheel:
        actual = [row(name, wheel.read(name)) if name != RECORD else [name, "", ""] for name in wheel.namelist()]
        assert actual == list(csv.reader(io.StringIO(wheel.read(RECORD).decode())))
        print("\n".join(wheel.namelist()))


if sys.argv[2:]:
    pack(sys.argv[1], sys.argv[2:])
else:
    check(sys.argv[1])
