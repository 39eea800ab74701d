"""Whatever plays both sides: the demos and the paper's experiment."""
