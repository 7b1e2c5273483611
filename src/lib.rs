//! Traces AMD GPU programs into Perfetto.
