"""Seeded random programs that aim at each fused pattern and its near misses, run in unjit beside PyTorch."""
