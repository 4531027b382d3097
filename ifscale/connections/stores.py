"""Object stores: S3, Google Cloud Storage and Azure."""

import os
from collections.abc import Iterator
from datetime import timedelta
from typing import Any
from urllib.parse import quote

from ifscale.connections.failures import Failures, import_extra
from ifscale.errors import SpecError
from ifscale.redaction import redact, remember_environment

_EXTRAS = {"s3": "s3", "s3a": "s3", "gs": "gcs", "az": "azure", "abfs": "azure", "abfss": "azure"}
# The client's own default keeps a job waiting for minutes on a store that is down.
_RETRIES = {"max_retries": 4, "retry_timeout": timedelta(seconds=60)}

# The client gives each request 30 seconds, its body included.
PIECE_BYTES = 1 << 23

VOLUMES = "/Volumes/"
STORE_SCHEMES = tuple(_EXTRAS)
STORE_ADVICE = "Check the address, and the credentials in the environment."


def is_store_uri(uri: str) -> bool:
    scheme, separator, _ = uri.partition("://")
    return bool(separator) and scheme in _EXTRAS


def is_remote(place: str) -> bool:
    """In a store, or in a Databricks volume, which mounts one: grants guard it, and not modes."""
    is_volume = place.startswith(VOLUMES) and "DATABRICKS_RUNTIME_VERSION" in os.environ
    return is_volume or is_store_uri(place)


def split_store_uri(uri: str) -> tuple[str, str]:
    """The bucket's URI, and the key or prefix within it."""
    scheme, _, rest = uri.partition("://")
    bucket, _, key = rest.partition("/")
    if not bucket or ":" in bucket:
        raise SpecError(
            f"{redact(uri)} must have the form {scheme}://BUCKET/PATH. "
            "Credentials go in the environment."
        )
    return f"{scheme}://{bucket}", key.strip("/")


def canonical_store_uri(uri: str) -> str:
    """One spelling for a place, whichever of its store's schemes names it."""
    bucket, key = split_store_uri(uri)
    scheme, _, name = bucket.partition("://")
    usual = {"s3a": "s3", "abfs": "abfss"}.get(scheme, scheme)
    return f"{usual}://{name}/{key}".rstrip("/")


def open_store(uri: str) -> Any:
    """An obstore store whose keys are relative to `uri`. This sends no request."""
    bucket, prefix = split_store_uri(uri)
    scheme = uri.partition("://")[0]
    stores = import_extra("obstore.store", _EXTRAS[scheme], f"Using {scheme}://")
    remember_environment(os.environ, ("AWS_", "GOOGLE_", "AZURE_"))
    kind = {"s3": stores.S3Store, "gcs": stores.GCSStore, "azure": stores.AzureStore}
    with Failures("open", uri, STORE_ADVICE):
        return kind[_EXTRAS[scheme]].from_url(f"{bucket}/{quote(prefix)}", retry_config=_RETRIES)


def pieces_of(
    store: Any, key: str, span: range | None = None, etag: str | None = None
) -> Iterator[Any]:
    """An object's bytes, or those of a span, by one request for each piece and of one version."""
    if span is None:
        found = store.head(key)
        span, etag = range(found["size"]), found["e_tag"]
    for start in span[::PIECE_BYTES]:
        options = {"range": (start, min(start + PIECE_BYTES, span.stop))}
        yield store.get(key, options=options | ({"if_match": etag} if etag else {})).bytes()
