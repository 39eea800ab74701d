"""The paper's experiment: accuracy under each setting of its Table I."""
