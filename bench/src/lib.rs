//! Benchmarks of kuring, alone and beside other clients.
