"""Whatever plays both sides: the demos, the dry runs, the demo page and Horio et al.'s experiment."""
