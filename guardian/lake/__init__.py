"""The evidence lake: immutable Parquet files, published by a hash-chained commit log."""

from guardian.lake.lake import Lake, open_lake
from guardian.lake.tables import Batch
from guardian.lake.verification import Verification

__all__ = ["Batch", "Lake", "Verification", "open_lake"]
