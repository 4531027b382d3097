"""Writes a review list as a workbook, CSV or Parquet."""
