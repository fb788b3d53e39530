"""Batch runs: many models in, Parquet out."""
