"""The one reader of the tables that people write: CSV, TSV, workbooks and Parquet."""

from .reader import read_table

__all__ = ["read_table"]
