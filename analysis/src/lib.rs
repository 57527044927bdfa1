//! Opens Linux perf recordings.
