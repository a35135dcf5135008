"""Speed, memory, soak and fault runs. docs/performance.md says how to run them."""
