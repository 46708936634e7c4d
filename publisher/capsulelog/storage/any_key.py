"""Reading a bucket in which someone has used a key that is no path, such as `a//b`.

S3 allows any text as a key. obstore, which is far quicker, can neither read such an object nor list
the others around it, so botocore reads that bucket.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import botocore.session
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from ..errors import CapsulelogError
from .bucket import PATIENCE, endpoint


class AnyKeyBucket:
    """The two methods of `Bucket` that read an input, for a whole bucket."""

    def __init__(self, name: str) -> None:
        self._name = name
        with self._reporting():
            self._client = botocore.session.Session().create_client(
                "s3",
                region_name=os.environ.get("AWS_REGION"),
                endpoint_url=endpoint(),
                config=Config(read_timeout=PATIENCE, s3={"addressing_style": "path"}),
            )

    def __str__(self) -> str:
        return f"s3://{self._name}"

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except (BotoCoreError, ClientError, ValueError) as error:
            raise CapsulelogError(f"{self}: {error}") from None

    def describe(self, place: str) -> Iterator[tuple[str, int, str]]:
        """The key, size and version of each object under a folder, and of one of that very name."""
        lister = self._client.get_paginator("list_objects_v2")
        with self._reporting():
            for page in lister.paginate(Bucket=self._name, Prefix=place):
                for item in page.get("Contents", ()):
                    key, size = item["Key"], item["Size"]
                    marks_a_folder = key.endswith("/") and not size
                    if (not place or f"{key}/".startswith(f"{place}/")) and not marks_a_folder:
                        yield key, size, f"{item['ETag']} {size}"

    def read_range(self, path: str, start: int, end: int) -> bytes:
        """Part of an object that is known to exist."""
        with self._reporting():
            wanted = f"bytes={start}-{end - 1}"
            found = self._client.get_object(Bucket=self._name, Key=path, Range=wanted)
            return bytes(found["Body"].read())
