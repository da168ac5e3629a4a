//! The graph and the file format of unjit.
