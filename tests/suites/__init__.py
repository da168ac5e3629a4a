"""Holds unjit against PyTorch's own test databases of operators and modules."""
