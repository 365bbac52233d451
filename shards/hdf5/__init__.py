"""Exchanging corpora with the HDF5 layout of Mineault et al. (2021): ROOT/<environment>/<run>/output.h5."""

from shards.hdf5.exporting import export_corpus
from shards.hdf5.importing import import_corpus

__all__ = ["export_corpus", "import_corpus"]
