//! Optimizes and runs the graph of unjit.
