"""The dry run: each way to release tables or pictures, simulated at home."""
